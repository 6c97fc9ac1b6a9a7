"""A street with known truth, and devices that speak the real protocols."""
