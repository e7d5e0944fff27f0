"""The draws of Markov chains, and their diagnostics."""
