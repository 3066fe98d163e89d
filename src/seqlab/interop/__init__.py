"""Models in transformers' format, read and written without transformers.

`folder.py` handles the files. Every other module translates one family, and is named after its
`model_type`, which is also the name of its file in `models/`.
"""
