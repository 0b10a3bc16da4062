"""The bootstrap of a PCA."""
