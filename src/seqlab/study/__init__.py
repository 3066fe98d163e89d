"""A comparison of methods that are tuned alike: its plan, and what its runs support."""
