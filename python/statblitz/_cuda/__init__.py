"""The GPU back end: twins of the core's tiles and points. Its modules import CuPy."""
