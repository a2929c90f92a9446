"""From a fitted pipeline to planned programs. No C text."""
