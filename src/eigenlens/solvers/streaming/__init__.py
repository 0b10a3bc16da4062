"""PCA of rows that are seen once."""
