"""Checks of a unit, each with its remedy."""
