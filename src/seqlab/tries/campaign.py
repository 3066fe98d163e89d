"""What the file of seqlab-try says."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from seqlab.contracts import Direction
from seqlab.study.plan import Condition, Override


class Campaign(BaseModel):
    """The keys are those of a study."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    output: Annotated[str, Field(min_length=1)]
    common: list[Override] = []
    metric: Annotated[str, Field(min_length=1)]
    direction: Direction | None = None
    margin: Annotated[float, Field(gt=0)] | None = None
    settings: list[Override] = []  # of this try, from the command line

    @property
    def condition(self) -> Condition:
        return Condition("", "", None, [], self.metric, self.direction)

    @property
    def overrides(self) -> list[str]:
        return self.common + self.settings
