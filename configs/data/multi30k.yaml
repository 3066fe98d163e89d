# Elliott et al., 2016. For non-commercial research.
defaults:
  - hub
  - _self_

name: bentrevett/multi30k
text_column: de
target_column: en
