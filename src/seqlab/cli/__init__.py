"""The commands: they compose a config with Hydra, call `runs/`, and print errors."""
