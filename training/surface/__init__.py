"""Train the model that tells the ground from an IMU."""
