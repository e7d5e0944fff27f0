"""Least squares, ridge, and other likelihoods of a linear mean."""
