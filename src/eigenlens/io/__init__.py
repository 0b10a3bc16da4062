"""Reading and writing tables, point clouds and models."""
