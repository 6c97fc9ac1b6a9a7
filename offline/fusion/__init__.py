"""Fusion by conditions: what a camera sees refines the lidar's objects, as far as light and vibration allow."""
