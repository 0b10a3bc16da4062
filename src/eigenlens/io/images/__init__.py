"""Finding and decoding photos and video."""
