"""For seqlab-try: which of a task's hooks and settings make its scores."""

from seqlab.data.fields import Text
from seqlab.data.schema import reference_name
from seqlab.runs.job import Scoring
from seqlab.runs.scoring_code import CodeReached, digest_of_value, scoring_digests
from seqlab.tasks.base import Task
from seqlab.training.monitoring import direction_of
from seqlab.weights.checkpoint import Blueprint

MODEL_HOOKS = "forward", "logits", "predict", "merge"
TRAINING_HOOKS = "losses", "units"


def task_scoring_digests(task: Task, blueprint: Blueprint, scoring: Scoring) -> dict[str, str]:
    """`losses` may be edited, unless `evaluate` takes the judged figure from it."""
    figure, is_a_loss = scoring.metric.partition("/")[2], direction_of(scoring.metric) == "min"
    terms = CodeReached(task, MODEL_HOOKS).follow(["losses"]).texts
    is_a_term = figure in terms and figure not in task.metric_collection
    stops = () if is_a_loss or is_a_term else TRAINING_HOOKS
    digests = scoring_digests(task, MODEL_HOOKS, scoring.direction, ["log_scores"], stops)

    reference = reference_name(task.fields)
    if (is_a_loss or is_a_term) and (not reference or isinstance(task.fields[reference], Text)):
        # The figure is a mean over tokens, and these decide which tokens those are.
        deciding = {
            "tokenizer": blueprint.tokenizer,
            "max_target_length": blueprint.config.get("max_target_length"),
            "task.data_module": blueprint.config["task"].get("data_module"),
        }
        digests |= {name: digest_of_value(value) for name, value in deciding.items()}
    return digests
