"""Users' arrays and frames as checked rows, in memory or a block at a time."""
