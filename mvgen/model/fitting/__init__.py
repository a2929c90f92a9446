"""The one driver that fits steps, and the two forms in which it gets their rows."""
