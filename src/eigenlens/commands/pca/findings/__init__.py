"""The sentences of a PCA's report."""
