"""Generalised linear models and Cox regression, on the engine of penalised models."""
