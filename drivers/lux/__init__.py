"""A light sensor that prints its readings on a serial port."""
