"""The same program in integers, with a proof that none overflows."""
