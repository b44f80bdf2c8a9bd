"""The files that an imitation leaves: trajectory.csv, gripper_path.csv, report.html and result.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mir_cell.scene import Goals, format_task_outcome
from mir_sim_bridge.planning.gripper_path import write_gripper_path
from mir_tracking_agent.pipeline_types import Imitation
from mir_tracking_agent.reporting.report import render_report
from mir_utils.atomic_io import replace_files, write_text_atomic
from mir_utils.errors import InputError

FORMAT = 1
TRAJECTORY, REPORT, RESULT = "trajectory.csv", "report.html", "result.json"
GRIPPER_PATH = "gripper_path.csv"
_FILES = (TRAJECTORY, GRIPPER_PATH, REPORT, RESULT)
_LIBRARIES = ("mir", "mujoco", "mink", "onnxruntime", "numpy", "scipy")


def check_output_directory(
    output_directory: Path, overwrite: bool, remedy: str = "Choose another, or add --overwrite."
) -> None:
    """Raise `InputError` if `output_directory` is a file, or holds a result and `overwrite` is false."""
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file. Name a directory for the results.")
    if not overwrite and any((output_directory / name).exists() for name in _FILES):
        raise InputError(f"{output_directory} holds an earlier result. {remedy}")


def write_outputs(
    output_directory: Path, imitation: Imitation, extra: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Replace the result files together, and return the contents of result.json.

    After any exception the earlier files are intact. `extra` adds keys to the result, or overrides them.
    """
    result = build_result(imitation) | dict(extra or {})
    with replace_files(output_directory, _FILES) as temporary_directory:
        with imitation.stopwatch("report"):
            page = render_report(imitation, result)
            (temporary_directory / REPORT).write_text(page, encoding="utf-8", errors="replace")
        if imitation.plan:
            imitation.plan.trajectory.write_csv(temporary_directory / TRAJECTORY)
            write_gripper_path(temporary_directory / GRIPPER_PATH, imitation.plan.trajectory, imitation.cell)
        (temporary_directory / RESULT).write_text(json.dumps(result, indent=2) + "\n")
    return result


def write_preview(output_directory: Path, imitation: Imitation) -> Path:
    """Write the report alone, for an operator to see before a run."""
    write_text_atomic(output_directory / REPORT, render_report(imitation, build_result(imitation)))
    return output_directory / REPORT


def build_result(imitation: Imitation) -> dict[str, Any]:
    """Return the contents of result.json."""
    goals, plan, progress, options = imitation.goals, imitation.plan, imitation.progress, imitation.options
    return {
        "format": FORMAT,
        "success": plan is not None and imitation.reason is None,
        "reason": imitation.reason,
        "warnings": [asdict(warning) for warning in imitation.warnings],
        "simulated": True,
        **_describe_task(goals if plan else None),
        "shown": _describe_task(goals),
        "release_inferred": goals is not None and not goals.released,
        "goals": len(progress.reached) if progress else 0,
        "goals_reached": int(progress.reached.sum()) if progress else 0,
        "attempts": plan.attempts if plan else 0,
        "success_rate": plan.success_rate if plan else 0.0,
        "learning_curve": [asdict(point) for point in imitation.curve],
        "duration_s": round(float(plan.trajectory.time_s[-1]), 2) if plan else None,
        "seconds": imitation.stopwatch.seconds,
        "demonstration": str(imitation.tracked.bag),
        "demonstration_simulated": imitation.tracked.simulated,
        "scene": options.scene and str(options.scene),
        "cell": imitation.cell.model_dump(mode="json", exclude_defaults=True),
        "tracker": options.tracker,
        "seed": options.search.seed,
        "budget_s": options.search.budget_s,
        "encoder": options.encoder,
        "encoder_sha256": imitation.encoder.sha256,
        "probe_error_m": imitation.encoder.probe_error_m,
        "versions": {name: version(name) for name in _LIBRARIES},
    }


def _describe_task(goals: Goals | None) -> dict[str, list[Any]]:
    if goals is None:
        return {"moved": [], "lifted": [], "stacks": []}
    names = goals.objects.names
    moved_indices = sorted({index for move in goals.moves for index in (move.index, *move.carried_indices)})
    return {"moved": [names[index] for index in moved_indices]} | format_task_outcome(
        goals.lifted, goals.stacks, names
    )
