"""The reports on point clouds."""
