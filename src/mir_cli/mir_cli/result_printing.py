"""Printing the result of an imitation."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from mir_utils.text import escape_control_characters


def print_progress(line: str) -> None:
    print(escape_control_characters(line), file=sys.stderr)


def print_outcome(result: dict[str, Any], output_directory: Path, as_json: bool) -> int:
    """Print the warnings and the verdict, and return the exit status."""
    for warning in result["warnings"]:
        print(escape_control_characters(f"mir: warning: {warning['message']}"), file=sys.stderr)
    if not result["success"]:
        print(escape_control_characters(f"mir: {result['reason']}"), file=sys.stderr)
    if as_json:
        print(json.dumps(result))
        return 0 if result["success"] else 1
    if result["success"]:
        stacks = ", ".join(" on ".join(pair) for pair in result["stacks"]) or "nothing stacked"
        moved, lifted = (", ".join(result[key]) or "nothing" for key in ("moved", "lifted"))
        print(escape_control_characters(f"Imitated in simulation: moved {moved}; lifted {lifted}; {stacks}."))
        print(f"{result['success_rate']:.0%} of {result['attempts']} attempts succeeded.", end=" ")
        print(f"{result['goals_reached']} of {result['goals']} goals reached.")
        print(f"Trajectory: {output_directory / 'trajectory.csv'}")
    print(f"Report: {output_directory / 'report.html'}")
    return 0 if result["success"] else 1
