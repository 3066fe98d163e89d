# Maas et al., 2011
defaults:
  - hub
  - _self_

name: stanfordnlp/imdb
subset: plain_text
label_column: label
label_names: [neg, pos]
