"""Each benchmark prints ours beside its peers, from one run: `python -m benchmarks.NAME --help`."""
