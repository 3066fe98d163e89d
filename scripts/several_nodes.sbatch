#!/bin/bash
# On several nodes: sbatch scripts/several_nodes.sbatch experiment=NAME [KEY=VALUE ...]
# Activate .venv first. Keep --ntasks-per-node equal to --gpus-per-node: each GPU has one task.
# All nodes have to see this folder and the data cache.
#SBATCH --job-name=seqlab
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A requeued job has the same id, so it finds its folder and resumes.
srun --kill-on-bad-exit=1 seqlab-train trainer=ddp \
    "trainer.num_nodes=$SLURM_NNODES" "trainer.devices=$SLURM_NTASKS_PER_NODE" \
    "hydra.run.dir=logs/slurm/$SLURM_JOB_ID" "$@"
