"""A precise source of the second: a PPS line, or a PTP hardware clock."""
