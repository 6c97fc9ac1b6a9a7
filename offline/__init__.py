"""Tools for stored rides."""
