"""One path for every run: its folder, its Trainer, resuming it, and its results."""
