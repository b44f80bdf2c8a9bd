"""A user's labels of recorded runs, which override the detectors' results."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from mir_experiments.evaluation.runner import SIMULATED, EvaluationRow
from mir_utils.errors import InputError
from mir_utils.yaml_file import ConfigModel, read_yaml


class Label(ConfigModel):
    """`lifted` and `stacked` follow `success` where it is true, and otherwise stay as detected."""

    run: str
    success: bool
    lifted: bool | None = None
    stacked: bool | None = None


class Labels(ConfigModel):
    format: int = Field(default=1, ge=1, le=1)
    labels: tuple[Label, ...] = ()


def load_labels(path: Path | None) -> tuple[Label, ...]:
    return read_yaml(path, Labels).labels if path else ()


def apply_labels(rows: Sequence[EvaluationRow], labels: Sequence[Label]) -> list[EvaluationRow]:
    """Return `rows` with the labelled results. Raises InputError for a label that matches no recorded run."""
    rows_by_name = {row.name: row for row in rows}
    for label in labels:
        if not (row := rows_by_name.get(label.run)):
            suggestion = "".join(
                f" Did you mean {name}?" for name in difflib.get_close_matches(label.run, rows_by_name, 1)
            )
            raise InputError(f"The labels name {label.run}, and there is no such recording.{suggestion}")
        if row.labelled:
            raise InputError(f"The labels name {label.run} twice. Keep one.")
        if row.source == SIMULATED:
            raise InputError(f"{label.run} is not a run that the detectors scored. Remove its label.")
        rows_by_name[row.name] = replace(
            row,
            success=label.success,
            lifted=_override_detection(row.lifted, label.lifted, label.success),
            stacked=_override_detection(row.stacked, label.stacked, label.success),
            labelled=True,
            reason=None if label.success else "Labelled as a failure.",
        )
    return list(rows_by_name.values())


def _override_detection(detected: bool | None, given: bool | None, success: bool) -> bool | None:
    if detected is None:
        return None
    return given if given is not None else success or detected
