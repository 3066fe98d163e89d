# The settings that trainer=gpu turns on, besides the Trainer's flags.
tf32: true
pin_memory: true
persistent_workers: true
