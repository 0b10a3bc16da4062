"""Measuring the gap between two domains, and closing it."""
