"""asv runs these on older commits too. So a module imports families, and only a benchmark looks up their
names: one that a commit lacks then fails alone."""
