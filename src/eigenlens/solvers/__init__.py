"""Algorithms that turn a source into a spectrum, and the choice between them."""
