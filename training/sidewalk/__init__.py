"""Train the lidar's sidewalk model."""
