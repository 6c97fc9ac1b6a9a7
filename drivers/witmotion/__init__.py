"""The WitMotion IMU and its frames."""
