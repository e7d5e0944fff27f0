"""What a design allows a sparse estimator."""
