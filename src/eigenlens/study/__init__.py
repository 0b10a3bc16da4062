"""Studies of a fit: how stable it is, what it is associated with, and how to read it."""
