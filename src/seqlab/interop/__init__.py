"""Models in transformers' format, which `folder.py` reads and writes.

`models/NAME_converter.py` translates the models of `models/NAME.py` and `models/NAME_*.py`.
"""
