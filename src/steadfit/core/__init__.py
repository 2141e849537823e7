"""Arrays in, arrays out: the numerical methods, in NumPy and Numba."""
