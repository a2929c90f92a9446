"""From a fitted model to a program, with no thought for speed."""
