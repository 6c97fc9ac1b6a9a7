"""Train the camera's model."""
