"""The benchmark's suites. Each has a few named scenarios, which are rendered with many seeds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mir_cell.cell import Cell, Obstacle
from mir_cell.object_set import ObjectSet
from mir_experiments.benchmark.faults import CAUSE_PATTERNS, render_faulty_demonstration
from mir_perception.imaging.rectification import get_cell_views
from mir_sim_bridge.synthetic.demonstration_renderer import (
    Conditions,
    SyntheticDemonstration,
    render_demonstration,
    render_task,
)
from mir_sim_bridge.synthetic.shapes import sample_objects
from mir_utils.errors import InputError, JobError

_RANDOMISED_MANIPULATORS = ("hand", "stick", "robot")
_HAND_HELD = ("hand", "stick")
_POST_M, _POST_CLEARANCE_M = (0.015, 0.015), 0.075
_MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class Scenario:
    """What to render, and how to imitate it.

    Attributes:
        manipulators: they take turns.
        odd_shapes: random boxes and slanted prisms, in place of the cell's objects.
        obstacle: a post is put up across the shown path.
        loop: run on the simulated cell, with the objects as shown, elsewhere, or knocked in mid-run,
            or with a hand reaching in; None plays the plan open loop.
        task: an everyday task with its own objects, in place of `behaviour`.
        fault: a key of `faults.CAUSE_PATTERNS` to inject into a stack of the default cubes.
    """

    behaviour: str = "stack"
    manipulators: tuple[str, ...] = _RANDOMISED_MANIPULATORS
    conditions: Conditions = field(default_factory=Conditions)
    odd_shapes: bool = False
    obstacle: bool = False
    loop: Literal["as shown", "elsewhere", "knocked", "hand reaches in"] | None = None
    task: str | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Case:
    name: str
    scenario: Scenario
    seed: int

    @property
    def manipulator(self) -> str:
        return self.scenario.manipulators[self.seed % len(self.scenario.manipulators)]


def _make_sweep(attribute: str, label: str, values: list[float], unit: float = 1.0) -> dict[str, Scenario]:
    return {
        label.format(value): Scenario(conditions=replace(Conditions(), **{attribute: unit * value}))  # type: ignore[arg-type]
        for value in values
    }


SUITES: dict[str, dict[str, Scenario]] = {
    "stack": {
        name: Scenario(manipulators=(name,)) for name in (*_RANDOMISED_MANIPULATORS, "arm", "invisible")
    },
    "behaviours": {
        **{
            name: Scenario(name)
            for name in ("unstack", "putback", "roundtrip", "tower", "push", "beside", "detour")
        },
        "obstacle": Scenario("unstack", obstacle=True),
    },
    "shapes": {"odd shapes": Scenario(odd_shapes=True)},
    "everyday": {
        name: Scenario(manipulators=_HAND_HELD, task=name)
        for name in ("colours", "lookalikes", "onto", "plate", "sequence", "drag")
    },
    "poses": {
        name: Scenario(manipulators=_HAND_HELD, task=name)
        for name in ("stand", "lay", "turn", "into", "bridge")
    },
    "faults": {name: Scenario(manipulators=_HAND_HELD, fault=name) for name in CAUSE_PATTERNS},
    "occlusion": _make_sweep("thickness_scale", "thickness ×{}", [1, 1.5, 2, 2.5]),
    "light": _make_sweep("exposure", "exposure ×{}", [0.06, 0.12, 0.25, 2, 4]),
    "viewpoint": _make_sweep("displacement_m", "cameras {} mm off", [50, 100, 150, 200], 0.001),
    "calibration": _make_sweep("calibration_error_m", "calibration {} mm off", [3, 5, 8, 12], 0.001),
    "loop": {name: Scenario(loop=name) for name in ("as shown", "elsewhere", "knocked", "hand reaches in")},
}


def list_cases(suite: str, count: int, seed: int) -> list[Case]:
    """Return `count` cases for each scenario of `suite`, each with a distinct seed."""
    if suite not in SUITES:
        raise InputError(f"There is no suite {suite!r}. Choose from {', '.join(SUITES)}.")
    return [
        Case(name, scenario, 10**6 * seed + 10**4 * setting_index + index)
        for setting_index, (name, scenario) in enumerate(SUITES[suite].items())
        for index in range(count)
    ]


def render_case(case: Case, cell: Cell) -> tuple[SyntheticDemonstration, ObjectSet, Cell]:
    """Return the case's demonstration with its truth, and the objects and cell that the imitator is given."""
    scenario, rng = case.scenario, np.random.default_rng([case.seed, 1])
    if scenario.fault:
        return render_faulty_demonstration(scenario.fault, case.manipulator, case.seed, cell)
    if scenario.task:
        demonstration = render_task(scenario.task, case.manipulator, case.seed, cell, scenario.conditions)
        return demonstration, demonstration.objects, demonstration.cell
    conditions = replace(scenario.conditions, cameras=get_cell_views(cell))
    for attempt in range(
        _MAX_ATTEMPTS
    ):  # Not every draw of objects can be stacked, nor has every path room for a post.
        objects = sample_objects(rng, cube_probability=0) if scenario.odd_shapes else cell.load_objects()
        try:
            demonstration = render_demonstration(
                scenario.behaviour, case.manipulator, case.seed + 10**9 * attempt, cell, objects, conditions
            )
        except JobError:
            continue
        if not scenario.obstacle:
            return demonstration, objects, cell
        if post := _create_post(demonstration, cell):
            cell = cell.model_copy(update={"obstacles": (post,)})
            return replace(demonstration, cell=cell), objects, cell
    raise JobError(f"The scripted demonstrator cannot show {case.name!r} in this cell, with these objects.")


def _create_post(demonstration: SyntheticDemonstration, cell: Cell) -> Obstacle | None:
    """Return a post across the middle of the longest move, as high as its path; None if none fits."""
    starts_m, ends_m = demonstration.poses[0, :, :3], demonstration.poses[-1, :, :3]
    index = np.linalg.norm(ends_m - starts_m, axis=1).argmax()
    (x, y, _), floor_m = (starts_m[index] + ends_m[index]) / 2, cell.basket.position_m[2]
    if np.linalg.norm(np.vstack([starts_m, ends_m])[:, :2] - (x, y), axis=1).min() < _POST_CLEARANCE_M:
        return None
    height_m = demonstration.poses[:, index, 2].max() - floor_m
    return Obstacle(position_m=(x, y, floor_m + height_m / 2), size_m=(*_POST_M, height_m))
