# Your own data. A split is a file in any `format` below, which may be gzipped, or a folder.
defaults:
  - base
  - _self_

_target_: seqlab.data.files.FileData
train: null
validation: null # by default, validation_fraction of train
test: null
train_target: null # a file whose lines are the targets, or the labels, of train's lines
validation_target: null
test_target: null # for several references, a folder with one file for each
test_targets: null # the same for data.tests, as in +data.test_targets.news=FILE

label_column: label # each task reads only the columns that it needs
target_column: target

encoding: utf-8 # with or without a byte-order mark
format: null # csv, tsv, json, parquet, txt, conll, conllu or fasttext; by default, the extension
unit: null # line, paragraph or file: what one text is. By default a file's line, or a folder's file.
delimiter: null # a character, or tab; by default, the one that the header has
quoting: null # false: a quote in a table is a character like any other
header: null # the columns of a table that has no header, as in [label, text]
extra_cells: null # those beyond a table's last named column: join them to it, or drop them
