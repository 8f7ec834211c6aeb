"""Model files: ours, DeepMind's format, and the official weights."""
