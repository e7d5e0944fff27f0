"""What the random and the causal forests share."""
