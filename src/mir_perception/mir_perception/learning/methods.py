"""The encoders that can be trained: each is a network and some losses."""

from __future__ import annotations

from mir_perception.learning.mir_objective import MirObjective
from mir_perception.learning.objective import Objective
from mir_perception.learning.paper_objective import PaperObjective
from mir_utils.errors import InputError

METHODS: dict[str, tuple[type[Objective], tuple[str, ...]]] = {
    "mir": (MirObjective, ("position", "tscn", "cd_gcp")),
    "mir-no-position": (MirObjective, ("tscn", "cd_gcp")),
    "mir-no-tscn": (MirObjective, ("position", "cd_gcp")),
    "mir-no-cd-gcp": (MirObjective, ("position", "tscn")),
    "mir-paper": (PaperObjective, ("tscn", "cd_gcp")),
    "tscn": (PaperObjective, ("tscn",)),
    "cd-gcp": (PaperObjective, ("cd_gcp",)),
    "cd-gcp-tcn": (PaperObjective, ("tcn", "cd_gcp")),
    "tcn": (PaperObjective, ("tcn",)),
    "cmc": (PaperObjective, ("cmc",)),
    "tdc": (PaperObjective, ("tdc",)),
    "gcp": (PaperObjective, ("gcp",)),
}


def make_objective(method: str) -> Objective:
    """Return the objective of `method`, with weights drawn from torch's global generator."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    objective_type, losses = METHODS[method]
    return objective_type(losses)
