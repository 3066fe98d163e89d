"""Those of Lightning's own callbacks that need care here, or cannot work. All others just work."""

from lightning import Trainer
from lightning.pytorch import callbacks

from seqlab.errors import InputError
from seqlab.training import lightning_internals as internals
from seqlab.training.checkpoints import BestCheckpoint, LastCheckpoint

NEVER = {
    callbacks.LearningRateFinder: "the rate it finds would not be in the run's config, from which "
    "the schedule, a resume and the report take it. Use hparams_search=lr_grid, or "
    "-m optimizer.lr=1e-4,1e-3,1e-2",
    callbacks.BatchSizeFinder: "the size it finds would not be in the run's config, and its trial "
    "steps would count as training. Set data.batch_size= or data.max_tokens=",
    callbacks.BasePredictionWriter: "Trainer.predict is never called. Each run writes "
    "predictions.jsonl, and seqlab-predict answers new texts",
}
NOT_WITH_OUR_CHECKPOINTS = {
    callbacks.StochasticWeightAveraging: "it sets the averaged weights only after best.ckpt is "
    "saved, so they would not be scored. Use callbacks=averaging",
    callbacks.ModelPruning: "a checkpoint does not keep its masks, so a resumed run would differ. "
    "Prune a trained model, or add callbacks=none to score the final weights",
    callbacks.BaseFinetuning: "it adds parameter groups during the run, which the schedule and a "
    "resume cannot follow. Use freeze= and optimizer.groups, then a second run with init_from=",
}
NOT_AT_A_RESUME = {
    callbacks.SpikeDetection: "Lightning cannot load its state. Set that callback to null",
}
# While a checkpoint is scored, the first would put the weights before averaging back.
ONLY_WHILE_FITTING = callbacks.WeightAveraging, callbacks.SpikeDetection


def check_supported(trainer: Trainer, resuming: bool) -> None:
    present = internals.callbacks_of(trainer)
    saving = any(isinstance(x, BestCheckpoint | LastCheckpoint) for x in present)
    reasons = (
        NEVER | (NOT_WITH_OUR_CHECKPOINTS if saving else {}) | (NOT_AT_A_RESUME if resuming else {})
    )
    for callback in present:
        for kind, reason in reasons.items():
            if isinstance(callback, kind):
                raise InputError(f"{type(callback).__name__} cannot be used here: {reason}.")


def remove_fit_callbacks(trainer: Trainer) -> None:
    present = internals.callbacks_of(trainer)
    internals.set_callbacks(trainer, [x for x in present if not isinstance(x, ONLY_WHILE_FITTING)])
