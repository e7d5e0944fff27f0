"""Factorisations, blocks and solvers that several families call."""
