"""From a recorded demonstration to the task that a learning agent is given."""

from __future__ import annotations

from pathlib import Path

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_perception.tracking.move_segmentation import extract_goals
from mir_tracking_agent.pipeline import track_demonstration
from mir_tracking_agent.trackers.embedding.goals import InferredTask, create_task


def load_task(bag: Path, cell: Cell, encoder: str) -> tuple[InferredTask, Cell]:
    """Return the task of the recording at `bag`, and `cell` as completed by the recording."""
    demonstration = open_demonstration(bag, cell)
    observation = track_demonstration(demonstration, encoder).observation
    task = create_task(extract_goals(observation, demonstration.cell.basket), demonstration.cell)
    task.require_moves()
    return task, demonstration.cell
