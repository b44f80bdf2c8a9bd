"""An evaluation's rows by manipulator: as a table, as JSON and as a page."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mir_experiments.confidence_intervals import Rate
from mir_experiments.evaluation.runner import EvaluationRow
from mir_tracking_agent.execution.run_results import CRITERIA_VERSION
from mir_utils.atomic_io import replace_files, write_text_atomic
from mir_utils.html_report import render_page

FORMAT = 1
SUMMARY_FILE, PAGE_FILE = "evaluation.json", "evaluation.html"
HEADER = (
    "manipulator",
    "verdict",
    "success",
    "lifted",
    "stacked",
    "goals",
    "refused",
    "disagree",
    "labelled",
)


@dataclass(frozen=True)
class GroupSummary:
    """The totals of one manipulator and one source. The field names are JSON keys."""

    manipulator: str
    source: str
    success: Rate | None
    lifted: Rate | None
    stacked: Rate | None
    goals: int
    goals_reached: int
    refusals: int
    disagreements: int | None
    labelled: int

    def list_cells(self) -> list[object]:
        """Return the values under `HEADER`."""
        goals = f"{self.goals_reached}/{self.goals}" if self.goals else None
        rates = [self.success, self.lifted, self.stacked]
        return [
            self.manipulator,
            self.source,
            *rates,
            goals,
            self.refusals,
            self.disagreements,
            self.labelled,
        ]


def group_rows(rows: Sequence[EvaluationRow]) -> list[GroupSummary]:
    """Group by source and manipulator. Simulated and detected results are never pooled."""
    groups = []
    for source in sorted({row.source for row in rows}, reverse=True):
        source_rows = [row for row in rows if row.source == source]
        names = sorted({row.manipulator for row in source_rows})
        groups += [
            _summarize_group(name, source, [row for row in source_rows if row.manipulator == name])
            for name in names
        ]
        groups += [_summarize_group("all", source, source_rows)] if len(names) > 1 else []
    return groups


def write_summary(
    output_directory: Path, recordings_directory: Path, rows: Sequence[EvaluationRow]
) -> dict[str, Any]:
    """Replace evaluation.html and evaluation.json together, and return the contents of the latter."""
    groups = group_rows(rows)
    summary = {
        "format": FORMAT,
        "criteria": CRITERIA_VERSION,
        "groups": [asdict(group) for group in groups],
        "recordings": [asdict(row) for row in rows],
    }
    values = {
        "recordings_directory": str(recordings_directory),
        "criteria": CRITERIA_VERSION,
        "header": HEADER,
        "groups": groups,
        "rows": rows,
    }
    page = render_page(__package__, PAGE_FILE, quote_path=lambda path: quote(os.fsencode(path)), **values)
    with replace_files(output_directory, (PAGE_FILE, SUMMARY_FILE)) as temporary_directory:
        write_text_atomic(temporary_directory / PAGE_FILE, page)
        write_text_atomic(temporary_directory / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")
    return summary


def _summarize_group(manipulator: str, source: str, rows: Sequence[EvaluationRow]) -> GroupSummary:
    disagreements = [row.disagreement for row in rows if row.disagreement is not None]
    return GroupSummary(
        manipulator,
        source,
        Rate.from_outcomes(row.success for row in rows),
        Rate.from_outcomes(row.lifted for row in rows if row.lifted is not None),
        Rate.from_outcomes(row.stacked for row in rows if row.stacked is not None),
        sum(row.goals for row in rows),
        sum(row.goals_reached for row in rows),
        sum(row.refused for row in rows),
        sum(disagreements) if disagreements else None,
        sum(row.labelled for row in rows),
    )
