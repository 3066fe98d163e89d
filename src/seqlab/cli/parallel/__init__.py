"""hydra/launcher=parallel: launch.py hands out the jobs, and worker.py is a slot's process."""
