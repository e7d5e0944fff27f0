"""Regressors with a limit on the number of columns."""
