"""In a copy that has left families out, skip the tests that need one of them."""

import re
from pathlib import Path

import pytest

from seqlab.scaffold.families import COMES_WITH

ROOT = Path(__file__).resolve().parents[1]
PLACES = [ROOT / "src/seqlab" / name for name in COMES_WITH]
IS_WHOLE = all(x.with_suffix(".py").exists() or (x / "__init__.py").exists() for x in PLACES)
REASON = "needs a family that this copy has left out"
MISSING = re.compile(
    r"No module named '(seqlab\.(tasks|models)|tests|benchmarks)\.|from 'seqlab\.(tasks|models)'"
    r"|names (seqlab\.(tasks|models)|tests\.)\S+, which cannot be imported"
    r"|There is no (experiment|model|task|data)="
    r"|Could not (find|load) '(experiment|model|task|data)/"
    r"|can be exchanged with transformers"
)
needs_all_families = pytest.mark.skipif(not IS_WHOLE, reason=REASON)


def skip_if_left_out(arguments):
    """For a command whose failure a test might not see, or might take for the expected one."""
    for group, name in re.findall(r"\b(experiment|model|task|data(?==toy_))=(\w+)", str(arguments)):
        if not (IS_WHOLE or (ROOT / "configs" / group / f"{name}.yaml").exists()):
            pytest.skip(REASON)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if not IS_WHOLE and report.failed and MISSING.search(report.longreprtext):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"Skipped: {REASON}")
    return report


pytest_make_collect_report = pytest_runtest_makereport
