"""Rides on disk: write, repair, ring, read. docs/log-format.md is the specification."""
