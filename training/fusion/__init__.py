"""Fit the weights by which the camera refines the lidar's boxes."""
