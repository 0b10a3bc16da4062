"""Permutation tests of the gap between two domains."""
