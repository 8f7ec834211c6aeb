"""The run folder: beginning and resuming a run, its checkpoints and its metrics."""
