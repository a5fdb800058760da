"""One folder per operation: its checks and dispatch, its history, and its CPU and GPU code."""
