"""Arrays in, arrays out: Numba kernels and model inference."""
