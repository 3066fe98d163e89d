# Maas et al., 2011
defaults:
  - hub
  - _self_

name: stanfordnlp/imdb
label_column: label
label_names: [neg, pos]
