"""The commands: one file each, and the Hydra entry point they share."""
