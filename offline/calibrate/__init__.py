"""`deltarig calibrate`: a thorough look at the mounts, which is saved. The measuring is in `offline.calibration`."""
