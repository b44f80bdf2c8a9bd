"""Imitation of every demonstration, and scoring of every recorded run, under a directory."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mir_cell.cell import Cell
from mir_cell.object_serialization import serialize_objects
from mir_demo_capture.demonstration import Demonstration, open_demonstration
from mir_demo_capture.rosbag.reader import Bag, find_bags
from mir_perception.detectors.blobs import Colours
from mir_perception.detectors.success import score_pairs
from mir_perception.encoder import Encoder
from mir_sim_bridge.tracker_plugins import load_tracker, select_tracker_name
from mir_tracking_agent.execution import run_results
from mir_tracking_agent.pipeline import attempt_imitation
from mir_tracking_agent.pipeline_types import Options
from mir_tracking_agent.reporting.result_files import REPORT, write_outputs
from mir_utils.atomic_io import prepare_output_directory, write_text_atomic
from mir_utils.errors import MirError
from mir_utils.parallel import Workers

SIMULATED, DETECTED, DETECTED_IN_SIM = "simulated", "detected", "detected (sim cell)"

_ROW_FILE = "row.json"
_MANIPULATORS = ("hand", "stick", "robot", "jaco", "invisible")


@dataclass(frozen=True)
class EvaluationRow:
    """The result for one recording. The field names are JSON keys; a value that does not apply is None.

    Attributes:
        source: whether the result comes from a simulated plan, or from the detectors on a recorded run.
        lifted, stacked: whether every lift, or every stack, of the task was achieved; None if it has none.
        refused: no plan was attempted, because the bag was invalid or its tracks were unreliable.
        report: the path of report.html, relative to the output directory.
    """

    name: str
    manipulator: str = "unknown"
    source: str = SIMULATED
    success: bool = False
    lifted: bool | None = None
    stacked: bool | None = None
    goals: int = 0
    goals_reached: int = 0
    refused: bool = False
    disagreement: bool | None = None
    labelled: bool = False
    reason: str | None = None
    report: str | None = None


@dataclass(frozen=True)
class BatchEvaluator:
    """The inputs that determine the rows."""

    recordings_directory: Path
    output_directory: Path
    cell: Cell
    options: Options
    colours: Colours

    def run(self, workers: Workers) -> list[EvaluationRow]:
        """Return a row for each bag. A stored row is reused unless its bag or its objects have changed."""
        encoder = Encoder(self.options.encoder)
        tracker_name = select_tracker_name(self.options.tracker, encoder.has_positions)
        load_tracker(tracker_name)
        self.cell.load_objects()  # An invalid objects file is the command's error, not each recording's.
        settings = {
            "criteria": run_results.CRITERIA_VERSION,
            "cell": self.cell.model_dump(mode="json"),
            "colours": self.colours.model_dump(),
            "encoder_sha256": encoder.sha256,
            "tracker": tracker_name,
            "search": asdict(self.options.search),
        }
        bags = find_bags(self.recordings_directory)
        prepare_output_directory(self.output_directory, "settings.json", settings)
        evaluate, on_crash = partial(_evaluate_recording, self), partial(_create_crash_row, self)
        return list(workers.map(evaluate, bags, "recordings", on_crash))


def add_adjacent_objects_file(bag: Path, cell: Cell) -> Cell:
    """Return `cell` with the objects.yaml that is in or beside `bag`, unless it has an objects file."""
    candidates = (directory / "objects.yaml" for directory in (bag, bag.parent))
    return cell.model_copy(update={"objects": cell.objects or next(filter(Path.is_file, candidates), None)})


def get_recording_name(bag: Path, directory: Path) -> str:
    """Return the path of `bag` relative to `directory`, without a final `bag` component."""
    path = bag.relative_to(directory)
    path = path.parent if path.name == run_results.BAG else path
    return path.as_posix() if path.parts else directory.resolve().name


def _create_row(evaluation: BatchEvaluator, bag: Path) -> EvaluationRow:
    """Return an empty row. Its manipulator is a word of the name, if exactly one word names a manipulator."""
    name = get_recording_name(bag, evaluation.recordings_directory)
    manipulators = set(re.findall("[a-z]+", name.lower())) & set(_MANIPULATORS)
    return EvaluationRow(name, manipulators.pop()) if len(manipulators) == 1 else EvaluationRow(name)


def _create_crash_row(evaluation: BatchEvaluator, bag: Path) -> EvaluationRow:
    reason = "Its worker process died twice, possibly for lack of memory. Run the command again to retry it."
    return replace(_create_row(evaluation, bag), reason=reason)


def _evaluate_recording(evaluation: BatchEvaluator, bag: Path) -> EvaluationRow:
    row, cell = _create_row(evaluation, bag), add_adjacent_objects_file(bag, evaluation.cell)
    directory = evaluation.output_directory / "recordings" / row.name
    try:
        cache_key = _compute_cache_key(bag, cell)
        if cached_row := _read_cached_row(directory / _ROW_FILE, cache_key):
            return cached_row
        recording = open_demonstration(bag, cell)
        if task := run_results.get_task(recording.bag_index.bag.metadata):
            row = _score_run(row, recording, task, evaluation)
        else:
            row = _imitate_demonstration(row, recording, directory, evaluation)
    except (MirError, OSError) as error:
        return replace(row, refused=True, reason=str(error))
    except Exception as error:  # A bug that one recording triggers must not lose the others' results.
        return replace(row, reason=f"MIR failed on it: {error!r}. `mir imitate` shows where.")
    write_text_atomic(directory / _ROW_FILE, json.dumps({"stamp": cache_key, "row": asdict(row)}))
    return row


def _compute_cache_key(bag: Path, cell: Cell) -> list[Any]:
    """Return a JSON value that changes with the bag's files, or with an object's mesh, texture or mass."""
    files = [[path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in Bag(bag).files]
    return [*files, cell.objects and hashlib.sha256(serialize_objects(cell.load_objects())).hexdigest()]


def _read_cached_row(path: Path, cache_key: list[Any]) -> EvaluationRow | None:
    try:
        cached = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return EvaluationRow(**cached["row"]) if cached["stamp"] == cache_key else None


def _imitate_demonstration(
    row: EvaluationRow, demonstration: Demonstration, directory: Path, evaluation: BatchEvaluator
) -> EvaluationRow:
    imitation = attempt_imitation(demonstration, evaluation.options)
    result = write_outputs(directory, imitation)
    return replace(
        row,
        manipulator=demonstration.manipulator or row.manipulator,
        success=result["success"],
        goals=result["goals"],
        goals_reached=result["goals_reached"],
        refused=imitation.goals is None,
        reason=result["reason"],
        report=(directory / REPORT).relative_to(evaluation.output_directory).as_posix(),
        **_compare_lifts_and_stacks(result, result["shown"]),
    )


def _score_run(
    row: EvaluationRow, run: Demonstration, task: Mapping[str, Any], evaluation: BatchEvaluator
) -> EvaluationRow:
    encoder, report_path = Encoder(evaluation.options.encoder), run.path.parent / REPORT
    detected = score_pairs(
        run.pairs(), run.cameras, run.objects, run.cell.basket, encoder, evaluation.colours
    )
    reason = run_results.evaluate_recorded_run(run.bag_index.bag, detected.to_named_dict())
    return replace(
        row,
        manipulator=run.bag_index.bag.metadata.get(run_results.SHOWN_BY) or row.manipulator,
        source=DETECTED_IN_SIM if run.simulated else DETECTED,
        success=reason is None,
        disagreement=not detected.agree,
        reason=reason and f"{reason} {detected.describe()}",
        report=str(report_path.absolute()) if report_path.exists() else None,
        **_compare_lifts_and_stacks(detected.to_named_dict(), task),
    )


def _compare_lifts_and_stacks(achieved: Mapping[str, Any], task: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "lifted": set(achieved["lifted"]) >= set(task["lifted"]) if task["lifted"] else None,
        "stacked": achieved["stacks"] == task["stacks"] if task["stacks"] else None,
    }
