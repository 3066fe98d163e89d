"""Train, evaluate and predict, and what surrounds a run: its folder, resuming and reports."""
