"""IMU samples in SI units, whatever their source, and the files that hold them."""
