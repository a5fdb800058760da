"""Sizes that hold on every NVIDIA GPU. Importing them loads no CUDA."""

WARP = 32  # lanes
ALL_LANES = 0xFFFFFFFF  # as a shuffle's mask
MOST_THREADS_A_BLOCK = 1024
MOST_BLOCKS = 2**31 - 1, 65_535, 65_535  # along a grid's x, y and z
SECTOR_BYTES = 32  # global memory moves in aligned pieces of this size

# The GPU of our recordings: its streaming multiprocessors, and the threads that each can hold.
H100_SMS, H100_THREADS_PER_SM = 132, 2048
DEFAULT_STREAM = 1  # the driver's handle for the legacy default stream
