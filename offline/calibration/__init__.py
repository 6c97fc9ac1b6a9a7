"""Lenses and mounts, and refining them from a ride."""
