"""The ways from a source to PTX."""
