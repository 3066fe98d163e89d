"""A run as a whole: its folder, its origin, its resumption, and reports over many."""
