"""The Lasso, the elastic net and the Dantzig selector."""
