"""From data sets and files to batches of token ids."""
