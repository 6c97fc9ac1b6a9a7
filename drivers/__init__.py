"""One file per sensor, on one small driver loop."""
