# @package _global_
# One epoch on the CPU, in one process, with anomaly detection, in logs/debug/.
trainer:
  accelerator: cpu
  devices: 1
  strategy: auto
  max_epochs: 1
  detect_anomaly: true
data:
  num_workers: 0
logger: null

hydra:
  job:
    name: debug
