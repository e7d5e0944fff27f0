"""Conditional means, for the tests of conditional independence."""
