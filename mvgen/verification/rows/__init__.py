"""Rows that real data seldom holds, and that code most often gets wrong."""
