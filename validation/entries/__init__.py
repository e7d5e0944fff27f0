"""One module for each family, found by its place."""
