"""What users bring: tables, and models fitted elsewhere."""
