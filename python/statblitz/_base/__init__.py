"""What estimators and results are built from."""
