"""The PTX machine: it gives a program its memory, and decides which threads run what, and when."""
