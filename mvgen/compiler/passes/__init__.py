"""Rewrites of a program in real numbers, and its rounding to floats."""
