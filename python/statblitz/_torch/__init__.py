"""The PyTorch back end, layers and training loop. Only `autograd` and `schedule` load without PyTorch."""
