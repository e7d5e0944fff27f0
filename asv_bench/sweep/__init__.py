"""Every estimator that has a twin in scikit-learn, against it, over one grid of kinds of data."""
