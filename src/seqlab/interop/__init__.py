"""Models in transformers' format.

`folder.py` reads and writes them, with `storage.py`, `tokenizer.py`, `generation.py` and
`published.py`. Each of the other modules translates one family, and has the name of its file in
`models/`. Only `hf.py` needs transformers.
A model in `models/NAME_more.py` belongs to the family NAME.
"""
