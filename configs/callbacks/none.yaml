# No callbacks, and so no best.ckpt: the final weights are scored.
