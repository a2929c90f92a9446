"""Limits of T² and Q from rows that a fit did not see."""
