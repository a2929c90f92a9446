"""The steps: options, fitted arrays and a textbook forward pass."""
