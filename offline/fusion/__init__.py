"""Fusion: what a camera sees raises or lowers the scores of the lidar's objects."""
