"""The ZED 2i stereo camera, with its SDK or without."""
