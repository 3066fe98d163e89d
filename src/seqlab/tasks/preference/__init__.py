"""Direct preference optimisation (Rafailov et al., 2023). B is the number of rows."""

from seqlab.tasks.preference.task import Preference

__all__ = ["Preference"]
