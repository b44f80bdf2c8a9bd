"""A rendered demonstration, for trying MIR with no hardware."""

from __future__ import annotations

from pathlib import Path

from mir_cell.cell import Cell
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_sim_bridge.synthetic.demonstration_renderer import render_demonstration, render_task


def write_example(
    bag: Path,
    cell: Cell,
    behaviour: str = "stack",
    manipulator: str = "hand",
    seed: int = 0,
    task: str | None = None,
) -> None:
    """Write a bag of `behaviour` with the cell's objects, or else of an everyday `task` with its own."""
    if task is None:
        rendered = render_demonstration(behaviour, manipulator, seed, cell, cell.load_objects())
    else:
        rendered = render_task(task, manipulator, seed, cell)
    write_demonstration(
        bag,
        rendered.pairs,
        rendered.cameras,
        manipulator,
        simulated=True,
        objects=rendered.objects,
        cell=rendered.cell,
    )
