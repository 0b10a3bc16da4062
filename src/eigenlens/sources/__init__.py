"""The data seen through a recipe: one file per kind of container."""
