"""Rules for how many components to keep."""
