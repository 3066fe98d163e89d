"""A full copy may leave families out. A test says which it needs, and is skipped without them.

It says so in the command that it runs, as with model=bow, or with `needs("bow")`. A file that
imports a family is deleted with that family.
"""

import re
from pathlib import Path

import pytest

from seqlab.scaffold.families import COMES_WITH

ROOT = Path(__file__).resolve().parents[1]
# By a name such as bow or tagging: whether this copy has that model or that task.
PRESENT = {
    Path(place).name: any(
        (ROOT / "src/seqlab" / f"{place}{end}").exists() for end in (".py", "/task.py")
    )
    for place in COMES_WITH
}
REASON = "needs a family that this copy has left out"


def needs(*families):
    return pytest.mark.skipif(not all(PRESENT[name] for name in families), reason=REASON)


needs_all_families = needs(*PRESENT)


def skip_if_left_out(arguments):
    """For a command: the configs that it chooses, and the classes that it or its runs name."""
    if all(PRESENT.values()):
        return
    text = str(arguments)
    for path in re.findall(r"(?:ckpt_path|init_from)=([^'\"]+)/checkpoints/", text):
        text += (
            (Path(path) / "config.yaml").read_text() if Path(path, "config.yaml").exists() else ""
        )
    chosen = re.findall(r"\b(experiment|model|task|data(?==toy_))=(\w+)", text)
    has_configs = all((ROOT / "configs" / x / f"{name}.yaml").exists() for x, name in chosen)
    named = re.findall(r"seqlab\.(?:models|tasks)\.(\w+)", text)
    if not (has_configs and all(PRESENT.get(name, True) for name in named)):
        pytest.skip(REASON)
