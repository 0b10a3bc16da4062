"""A source for each kind of container."""
