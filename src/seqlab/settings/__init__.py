"""Resolved configs, which are plain dicts: building objects from them, and comparing them."""
