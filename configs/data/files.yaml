# Your own texts, to pretrain on. A split is a .txt file, a .jsonl file, or a folder of .txt files.
defaults:
  - base
  - _self_

_target_: seqlab.data.files.FileData
train: null
validation: null
test: null
unit: null # line, paragraph or file: what one text is. By default a file's line, or a folder's file.
encoding: utf-8-sig # UTF-8, with or without a byte-order mark
