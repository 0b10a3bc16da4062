"""Kernel PCA: kernels, the exact and Nyström solvers, and pre-images."""
