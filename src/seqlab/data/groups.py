"""Rows that belong together, such as the questions on one passage: data.group_column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqlab.data.fields import Field, Role

GROUP = "group"


@dataclass(frozen=True)
class GroupName(Field):
    """It is read with the task's fields, and reaches no batch."""

    role: Role = "group"

    def parse(self, cell: Any) -> str:
        if cell is None or not (name := str(cell).strip()):
            raise ValueError("the name of the row's group is needed")
        return name

    def cache_types(self, name: str) -> dict[str, Any]:
        return {}

    def to_cache(self, name: str, encoded: list[Any]) -> dict[str, list[Any]]:
        return {}


def strata_of_groups(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """A group counts for the rarest stratum among its rows."""
    rare_first = np.argsort(np.bincount(strata)[strata], kind="stable")
    _, firsts = np.unique(groups[rare_first], return_index=True)
    return strata[rare_first[firsts]]
