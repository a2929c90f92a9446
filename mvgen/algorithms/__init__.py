"""Fitting: arrays in, frozen results out."""
