"""Fitting a table with missing cells."""
