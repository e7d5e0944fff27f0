"""Threads, memory, optional dependencies and the tour."""
