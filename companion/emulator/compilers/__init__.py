"""NVIDIA's compiler and assembler, and what they gave for the lessons, for a laptop without."""
