"""Check that all runs of a study had the same data and code, and kept the test rows apart."""

import json
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from seqlab.errors import InputError
from seqlab.reports.runs import Run
from seqlab.runs.files_read import described, disagreements
from seqlab.runs.status import edits_since, read_code
from seqlab.settings.code import listed
from seqlab.settings.compare import differences, within

MOST_SHARED = 0.05  # of the validation rows or the test rows: public data sets have a few in both
# A plain module's training rows are not known, so rows that are merely common cannot be left out.
MOST_SHARED_IF_PLAIN = 0.5


def changed_during_the_study(what: str) -> InputError:
    return InputError(
        f"{what} changed while the jobs ran, so they cannot be compared. Give the command "
        "again: it repeats the runs that had the earlier version."
    )


def check_alike(runs: Sequence[Run]) -> None:
    rows, inputs = dict[str, Run](), dict[str, str]()
    for run in runs:
        settings = run.status.settings
        source = {key: x for key, x in settings.items() if within(key, "data", "task")}
        if run.status.data:  # or it has failed before it read them
            first = rows.setdefault(json.dumps(source, sort_keys=True), run)
            for split in differences(first.status.data, run.status.data):
                raise changed_during_the_study(f"The data's {split} split")
        for key, digest in run.status.inputs.items():
            if inputs.setdefault(f"{key}={settings.get(key)}", digest) != digest:
                raise changed_during_the_study(f"What {key} names")
        check_plain_test_rows(run)
    for line in disagreements(run.files_read for run in runs):
        raise changed_during_the_study(f"The data in {described(line)}")
    one_of_each = {json.dumps(read_code(run.folder)): run.folder for run in runs}.values()
    for one, other in combinations(one_of_each, 2):
        if names := edits_since(one, read_code(other)):
            raise changed_during_the_study(f"The code of {listed(names)}")


def check_test_rows_are_apart(train: np.ndarray, validation: np.ndarray, test: np.ndarray) -> None:
    """From a hash of each row's input. A text that is in train too is just common, as "yes" is."""
    if np.array_equal(np.unique(validation), np.unique(test)):
        raise InputError("The validation split is a test split, so the trials would tune on it.")
    validation, test = np.setdiff1d(validation, train), np.setdiff1d(test, train)
    shared = len(np.intersect1d(validation, test))
    if shared > MOST_SHARED * min(len(validation), len(test)):
        raise InputError(
            f"{shared} texts of the validation split are in a test split too, so the trials would "
            "tune on it: remove them from the validation split."
        )


def check_plain_test_rows(run: Run) -> None:
    """Only a final run has read both splits."""
    test, validation = (run.scored_rows.get(split) for split in ("test", "validation"))
    if test and validation:
        shared, fewest = test.get("in_validation", 0), min(test["distinct"], validation["distinct"])
        if shared > MOST_SHARED_IF_PLAIN * fewest:
            raise InputError(
                f"In {run.folder}, {shared} test rows are in the validation split too, so the "
                "trials were tuned on the test: have val_dataloader return other rows."
            )
