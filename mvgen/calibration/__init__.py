"""Judging a calibration on rows that it did not see."""
