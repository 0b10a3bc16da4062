"""Deciding what a table's rows and columns are, and reading rows by that decision."""
