"""The program: a graph of operations on one row."""
