"""Kernels, and Gram matrices that are never stored."""
