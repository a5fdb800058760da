"""Lesson 12, attention: what its notebook calls."""
