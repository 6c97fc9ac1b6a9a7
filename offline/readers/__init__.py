"""A ride's readings as arrays and tables."""
