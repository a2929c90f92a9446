"""The commands: their options, and their work."""
