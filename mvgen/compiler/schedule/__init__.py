"""What is stored, in which order it is computed, and how its loops are shaped."""
