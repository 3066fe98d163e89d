"""The commands: they parse arguments with Hydra, call `runs/`, and print errors."""
