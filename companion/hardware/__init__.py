"""All that depends on a processor, a driver or the inside of numba."""
