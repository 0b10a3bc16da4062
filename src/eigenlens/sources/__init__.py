"""The data seen through a recipe, and the passes over it."""
