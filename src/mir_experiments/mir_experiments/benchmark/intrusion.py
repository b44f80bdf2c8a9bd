"""The suite `intrusion`: missed intruders and false stops of the executor on the simulated cell.

Each run is an undisturbed, scripted stack by the imprecise arm, under the executor's `SceneMonitor`.
Intruders are shown only to copies of its intrusion monitor, so that one run measures both errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_SPEED_RAD_S
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_experiments.benchmark.closed_loop import Harness
from mir_experiments.benchmark.runner import get_cached_encoder
from mir_experiments.confidence_intervals import Rate
from mir_perception.encoder import Encoder
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.synthetic import colours
from mir_sim_bridge.synthetic.demonstrator import Episode, simulate_behaviour
from mir_sim_bridge.synthetic.manipulator_geometry import Part, build_hand, build_stick
from mir_tracking_agent.execution.expectation import Expectation
from mir_tracking_agent.execution.intrusion_monitor import IntrusionMonitor
from mir_tracking_agent.execution.scene_monitor import SceneMonitor
from mir_utils.errors import JobError, MirError
from mir_utils.parallel import Workers

HEADER = ("case", "entry", "rate")
KINDS = ("hand", "glove", "camouflaged glove", "tool")
"""A glove and its sleeve have one colour: any grey or any hue, or for the camouflaged one the basket's."""
DEADLINE_PAIR_COUNT = 5
"""The pairs that are captured in 0.25 s."""

_STREAM = 2**31 + 2
_TIP_RANGE_M = ((-0.1, -0.1, 0.03), (0.1, 0.1, 0.1))
_GUARDED_HEIGHT_M = 0.1
_REACH_M, _SPEED_RANGE_M_S = 0.2, (0.4, 1.6)
_ENTRIES = ("reaching", "sudden")
_MAX_INTRUDER_VIEW_COUNT = 16
_UNDISTURBED_STRIDE = 2  # 10 Hz, the lowest supported rate, halves the rendering.
_MAX_DEMONSTRATION_ERROR_M, _MOVED_M, _MAX_ATTEMPTS = 0.012, 0.002, 100


@dataclass(frozen=True)
class IntruderResult:
    """`delay_s` runs from the capture of the first pair with the fingertips in the guarded volume to that of
    the pair that stops the arm. It is None for a miss, and negative for an earlier stop."""

    kind: str
    entry: str
    delay_s: float | None


@dataclass
class IntrusionResult:
    """One undisturbed run, and the intruders shown beside it. `stop` is the code of a false stop."""

    seed: int
    stop: str | None = None
    view_count: int = 0
    intruders: list[IntruderResult] = field(default_factory=list)


@dataclass(eq=False)
class _Intruder:
    """`offsets_m` (N, 3) translates `parts` in each view. The deadline is the last of them."""

    kind: str
    entry: str
    parts: list[Part]
    offsets_m: np.ndarray
    monitor: IntrusionMonitor
    view_count: int = 0


def run_intrusion_suite(
    count: int, seed: int, cell: Cell, encoder_name: str, workers: Workers
) -> list[IntrusionResult]:
    """Return the results of `count` runs."""
    seeds = range(10**6 * seed, 10**6 * seed + count)
    return list(workers.map(partial(run_intrusion_case, cell, encoder_name), seeds, "runs"))


def format_intrusion_rows(results: Sequence[IntrusionResult]) -> list[list[object]]:
    """Return the rows under `HEADER`."""
    intruders = [intruder for result in results for intruder in result.intruders]
    rows: list[list[object]] = []
    for entry, kind in product((*_ENTRIES, "motionless"), (*KINDS, "all")):
        group = [item for item in intruders if item.entry == entry and kind in (item.kind, "all")]
        if group:
            rows.append([f"stopped: {kind}", entry, Rate.from_outcomes(x.delay_s is not None for x in group)])
    return [*rows, ["false stops", None, Rate.from_outcomes(result.stop is not None for result in results)]]


def run_intrusion_case(cell: Cell, encoder_name: str, seed: int) -> IntrusionResult:
    """Run one stack in a cell whose layout, light, textures and errors are drawn from `seed`."""
    with closing(SimulatedCell(cell, cell.load_objects(), seed)) as simulated_cell:
        return _Run(simulated_cell, cell, get_cached_encoder(encoder_name), seed).execute()


class _Run:
    def __init__(self, simulated_cell: SimulatedCell, cell: Cell, encoder: Encoder, seed: int) -> None:
        self._simulated_cell, self._basket, self._result = simulated_cell, cell.basket, IntrusionResult(seed)
        self._rng, self._source = np.random.default_rng([_STREAM, seed]), Harness(simulated_cell, encoder)
        self._episode, self._trajectory = _sample_stack(cell, simulated_cell.objects, self._rng)
        self._create_monitor = partial(SceneMonitor, self._source, encoder, cell, simulated_cell.objects)
        self._monitor = self._create_monitor()

    def execute(self) -> IntrusionResult:
        arm, result = self._simulated_cell.arm, self._result
        arm.reset(self._episode.poses[0], self._trajectory.joints_rad[0])
        if result.seed % 2:
            self._show_motionless_intruder(KINDS[result.seed // 2 % len(KINDS)])
        try:
            self._follow_trajectory(self._monitor.observe_scene(arm.get_state().joints_rad).scene.poses)
        except MotionStoppedError as stop:
            result.stop = stop.code
        return result

    def _follow_trajectory(self, observed_poses: np.ndarray) -> None:
        """Step the arm. As in a plan, the objects are expected at `observed_poses` (K, 7) until they move."""
        arm, result, poses = self._simulated_cell.arm, self._result, self._episode.poses
        has_moved = np.linalg.norm(poses[..., :3] - poses[0, :, :3], axis=2) > _MOVED_M
        onsets = self._rng.integers(len(poses) - _MAX_INTRUDER_VIEW_COUNT, size=len(KINDS)).tolist()
        intruders: list[_Intruder] = []
        arm.start()
        for step, waypoint in enumerate(self._trajectory.waypoints):
            arm.step(waypoint[:7], waypoint[7])
            joints_rad, is_moving = arm.get_state().joints_rad, has_moved[: step + 1].any(0)
            expected_poses = np.where(is_moving[:, None], poses[step], observed_poses)
            expected = Expectation(expected_poses, np.flatnonzero(is_moving).tolist())
            arm_spheres = self._monitor.compute_arm_spheres(joints_rad)
            intruders += [
                self._sample_intruder(kind, _ENTRIES[(result.seed + index) % 2], arm_spheres)
                for index, kind in enumerate(KINDS)
                if onsets[index] == step
            ]
            intruders = [item for item in intruders if not self._show_intruder(item, arm_spheres, expected)]
            if step % _UNDISTURBED_STRIDE == 0:
                result.view_count += 1
                self._monitor.poll_displacement(joints_rad, expected)

    def _show_motionless_intruder(self, kind: str) -> None:
        """Record whether a new monitor refuses a scene with an intruder that is there from its first view."""
        joints_rad, delay_s = self._simulated_cell.arm.get_state().joints_rad, None
        self._simulated_cell.hand, _ = self._sample_parts(kind, self._monitor.compute_arm_spheres(joints_rad))
        try:
            self._create_monitor().observe_scene(joints_rad)
        except MirError as error:  # Another refusal would name the wrong cause.
            delay_s = 0.0 if isinstance(error, MotionStoppedError) else None
        self._simulated_cell.hand = []
        self._result.intruders.append(IntruderResult(kind, "motionless", delay_s))

    def _show_intruder(self, intruder: _Intruder, arm_spheres: np.ndarray, expected: Expectation) -> bool:
        """Show the intruder's next view to its monitor. Return whether its result has been recorded."""
        offset_m = intruder.offsets_m[intruder.view_count]
        self._simulated_cell.hand = [
            replace(part, start_m=part.start_m + offset_m, end_m=part.end_m + offset_m)
            for part in intruder.parts
        ]
        is_detected = intruder.monitor.detect_intrusion(self._source.poll_view(), arm_spheres, expected)
        self._simulated_cell.hand = []
        intruder.view_count += 1
        remaining_count = len(intruder.offsets_m) - intruder.view_count
        if is_detected or not remaining_count:
            delay_s = (
                round((DEADLINE_PAIR_COUNT - 1 - remaining_count) * PERIOD_S, 3) if is_detected else None
            )
            self._result.intruders.append(IntruderResult(intruder.kind, intruder.entry, delay_s))
        return is_detected or not remaining_count

    def _sample_intruder(self, kind: str, entry: str, arm_spheres: np.ndarray) -> _Intruder:
        parts, tip_m = self._sample_parts(kind, arm_spheres)
        offsets_m = np.zeros((DEADLINE_PAIR_COUNT, 3))
        if entry == "reaching":  # Along the forearm or shaft, which is the longest part.
            axis_m = max((part.end_m - part.start_m for part in parts), key=np.linalg.norm)
            step_m = self._rng.uniform(*_SPEED_RANGE_M_S) * PERIOD_S
            distances_m = np.append(np.arange(_REACH_M, 0, -step_m), offsets_m[:, 0])
            offsets_m = np.outer(distances_m, axis_m / np.linalg.norm(axis_m))
            is_inside = [
                self._basket.compute_floor_overhang_m(point_m) <= 0
                and point_m[2] <= self._basket.position_m[2] + _GUARDED_HEIGHT_M
                for point_m in tip_m + offsets_m
            ]
            offsets_m = offsets_m[: np.argmax(is_inside) + DEADLINE_PAIR_COUNT]
        return _Intruder(kind, entry, parts, offsets_m, deepcopy(self._monitor.intrusion_monitor))

    def _sample_parts(self, kind: str, arm_spheres: np.ndarray) -> tuple[list[Part], np.ndarray]:
        """Return an intruder that does not pass through the arm, and the point between its fingertips."""
        rng, build = self._rng, build_stick if kind == "tool" else build_hand
        while True:
            tip_m = self._basket.position_m + rng.uniform(*_TIP_RANGE_M)
            parts = build(rng, tip_m, rng.uniform(0, np.pi), rng.uniform(0.02, 0.09))
            points_m = np.vstack([np.linspace(part.start_m, part.end_m, 12) for part in parts])
            distances_m = np.linalg.norm(points_m[:, None] - arm_spheres[:, :3], axis=2)
            if (distances_m > arm_spheres[:, 3]).all():
                break
        if kind == "glove":
            rgb = np.full(3, rng.uniform(0.05, 1)) if rng.random() < 0.7 else colours.sample_any_colour(rng)
        elif kind == "camouflaged glove":
            rgb = self._simulated_cell.basket_rgb
        else:
            return parts, tip_m
        return [replace(part, rgb=rgb) for part in parts], tip_m


def _sample_stack(cell: Cell, objects: ObjectSet, rng: np.random.Generator) -> tuple[Episode, Trajectory]:
    """Return a scripted stack that the arm can follow, and the arm's trajectory."""
    kinematics = ArmKinematics(cell)
    for _ in range(_MAX_ATTEMPTS):
        episode = simulate_behaviour("stack", cell, objects, rng)
        with suppress(JobError):
            trajectory = kinematics.solve(episode.commands)
            is_feasible = (abs(np.diff(trajectory.joints_rad, axis=0)) < JOINT_SPEED_RAD_S * PERIOD_S).all()
            if is_feasible and episode.max_error_m < _MAX_DEMONSTRATION_ERROR_M:
                return episode, trajectory
    raise JobError(f"None of {_MAX_ATTEMPTS} scripted stacks is feasible in this cell with these objects.")
