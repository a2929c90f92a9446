"""One record for each chip."""
