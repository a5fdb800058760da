"""Memory, and all that judges a launch. The PTX machine and the Python simulator both feed it."""
