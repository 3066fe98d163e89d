# seqlab-train -m hydra/launcher=slurm ...; needs the slurm extra. One task runs on each device.
defaults:
  - submitit_slurm
  - _self_

partition: null
nodes: 1 # keep trainer.num_nodes equal to this,
tasks_per_node: 1 # and trainer.devices to this
gpus_per_node: ${.tasks_per_node}
cpus_per_task: 4
timeout_min: 240
signal_delay_s: 120 # the warning before the time limit: enough for one step and one save
max_num_timeout: 20 # how often a job that runs out of time is requeued
