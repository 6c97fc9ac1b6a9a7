"""Stands in for PyCUDA. See `driver`."""
