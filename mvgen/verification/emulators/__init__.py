"""Cross-compiles C, and runs and measures its functions on emulated chips."""
