"""Pipelines and their steps: options, fitted arrays and the float64 reference."""
