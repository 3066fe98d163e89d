#!/bin/bash
# On one node, with all its GPUs: sbatch scripts/one_node.sbatch experiment=NAME [KEY=VALUE ...]
# Activate .venv first; sbatch passes the environment on. Its own flags override the lines below.
#SBATCH --job-name=seqlab
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-gpu=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# The warning two minutes before the time limit reaches only what srun has started.
# A requeued job has the same id, so it finds its folder and resumes.
srun seqlab-train trainer=gpu trainer.devices=auto "hydra.run.dir=logs/slurm/$SLURM_JOB_ID" "$@"
