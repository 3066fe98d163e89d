"""Read the user's files as records of texts. `records.py` is the way in; the rest are formats."""
