"""The kernels of the graph engine. Each takes one job, a flat row of integers, on either device."""
