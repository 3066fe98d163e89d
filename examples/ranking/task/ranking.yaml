defaults:
  - /data@_global_.data: files
  - _self_

_target_: ranking.Ranking
