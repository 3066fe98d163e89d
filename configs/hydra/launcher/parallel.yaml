# seqlab-train -m hydra/launcher=parallel ...: several jobs at a time on this machine.
_target_: hydra_plugins.seqlab_parallel.ParallelLauncher
jobs: null # at a time; by default, one for each GPU or, without any, for each core, up to 4
threads: null # for each job; by default, its share of the cores
