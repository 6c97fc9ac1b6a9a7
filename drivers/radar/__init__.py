"""Radar points that were recorded some other way. docs/sensors/radar.md is the manual."""
