"""The commands on photos and video."""
