"""The Python simulator: a numba kernel run as Python, for machines that have no NVIDIA compiler."""
