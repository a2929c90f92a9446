"""Building generated code, running it, and comparing it with the reference."""
