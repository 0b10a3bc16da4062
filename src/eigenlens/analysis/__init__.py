"""Runs the models and studies on a table and words what they found."""
