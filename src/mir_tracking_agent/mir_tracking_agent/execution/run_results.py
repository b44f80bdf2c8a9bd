"""The success criteria of a run on a cell, its bag's metadata and its trial summary."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from mir_cell.scene import Goals, Scene, format_task_outcome
from mir_demo_capture.demonstration import Demonstration
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.reader import Bag
from mir_sim_bridge.planning.success_criteria import compute_orientation_error_rad
from mir_utils.atomic_io import write_text_atomic

BAG, TRIAL_SUMMARY_FILE = "bag", "trials.json"
TRIAL_SUMMARY_FORMAT = 1
SHOWN_BY = "shown_by"
OUTCOME_TOPIC = "executor/outcome"

CRITERIA_VERSION = 2
"""1: the demonstrated lifts and stacks were detected. 2: also no stop, and the task's end poses."""
END_TOLERANCE_M = 0.03
END_TOLERANCE_RAD = np.radians(25)


def get_trial_name(number: int) -> str:
    return f"trial_{number:03d}"


def create_bag_metadata(demonstration: Demonstration, goals: Goals) -> dict[str, str]:
    """Return the metadata that identifies a run's bag, its demonstration and its task."""
    task = json.dumps(format_task_outcome(goals.lifted, goals.stacks, goals.objects.names))
    return {"demonstration": str(demonstration.path), SHOWN_BY: demonstration.manipulator or "", "task": task}


def get_task(metadata: Mapping[str, str]) -> dict[str, list[Any]] | None:
    """Return what a run was to lift and stack, from its bag's `metadata`; None if it is not a run's."""
    return json.loads(metadata["task"]) if "task" in metadata else None


def is_task_fulfilled(detected: Mapping[str, Any], task: Mapping[str, Any]) -> bool:
    """Return whether the task's lifts and stacks were detected. A success needs more than this."""
    return set(detected["lifted"]) >= set(task["lifted"]) and detected["stacks"] == task["stacks"]


def check_end_poses(goals: Goals, scene: Scene) -> str | None:
    """Return why `scene` is not the one in which `goals` end, or None if it is."""
    expected = reduce(Scene.apply_move, goals.moves, goals.start)
    for entry, pose, expected_pose in zip(scene.objects, scene.poses, expected.poses, strict=True):
        error_m = np.linalg.norm(pose[:3] - expected_pose[:3])
        if error_m > END_TOLERANCE_M:
            return f"The {entry.name} object ended {1000 * error_m:.0f} mm from where the task puts it."
        if (error_rad := compute_orientation_error_rad(entry, pose, expected_pose)) > END_TOLERANCE_RAD:
            return f"The {entry.name} object ended {np.degrees(error_rad):.0f}° from the task's orientation."
    return None


def evaluate_recorded_run(bag: Bag, detected: Mapping[str, Any]) -> str | None:
    """Return why the run that `bag` recorded is not a success, or None if it is one.

    Args:
        detected: the bag's score, as `mir score --json` prints it.
    """
    outcomes = [
        serialization.deserialize_message(message)
        for message in bag.read_messages()
        if message.topic.name == f"/{OUTCOME_TOPIC}"
    ]
    if not outcomes or outcomes[-1] is None:
        return f"The bag has no /{OUTCOME_TOPIC}, so the run did not finish."
    outcome = json.loads(outcomes[-1].data)
    if outcome["stop"] or outcome["reason"]:
        return outcome["reason"] or f"The run was stopped: {outcome['stop']}."
    if not is_task_fulfilled(detected, json.loads(bag.metadata["task"])):
        return "The detectors do not see the task done."
    return None


def write_trial_summary(output_directory: Path, results: Sequence[Mapping[str, Any]]) -> str:
    """Write trials.json, which counts aborted trials too, and return the counts as a sentence."""
    success_count = sum(result["success"] for result in results)
    aborts = Counter(result["stop"] for result in results if result["stop"])
    summary = {
        "format": TRIAL_SUMMARY_FORMAT,
        "criteria": CRITERIA_VERSION,
        "simulated": results[0]["simulated"],
        "trials": len(results),
        "successes": success_count,
        "aborts": aborts,
    }
    write_text_atomic(output_directory / TRIAL_SUMMARY_FILE, json.dumps(summary))
    return f"{success_count} of {len(results)} trials succeeded; {aborts.total()} were aborted."
