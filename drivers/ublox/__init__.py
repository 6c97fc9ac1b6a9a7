"""The u-blox GNSS receiver and its UBX protocol."""
