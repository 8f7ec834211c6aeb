from graphcast_lite.training.config.parsing import read_config  # noqa: F401
