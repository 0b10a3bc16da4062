"""A fitted model described once, as stages, and written for ONNX, PyTorch and scikit-learn."""
