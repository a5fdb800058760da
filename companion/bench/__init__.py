"""Measuring kernels against other libraries, and keeping the results."""
