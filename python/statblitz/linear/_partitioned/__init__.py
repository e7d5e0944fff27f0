"""Likelihoods of rows that are held in parts: their fits, cross-validation and tables."""
