"""Data sets, training and evaluation: the only place for PyTorch."""
