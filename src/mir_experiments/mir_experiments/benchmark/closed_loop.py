"""The executor on the simulated cell, without ROS and as fast as it will go."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

import numpy as np

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.scene import Goals, Stacks
from mir_perception.encoder import Encoder
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_sim_bridge.physics.arm_simulator import ROBOT
from mir_sim_bridge.planning.grasps import compute_heading
from mir_tracking_agent.execution.live_perception import LiveView
from mir_tracking_agent.execution.operator_interface import Phase
from mir_tracking_agent.execution.scene_monitor import SceneMonitor
from mir_tracking_agent.execution.trial import Planner, Trial

DISPLACEMENT_M = 0.03
STOP_PERIODS = 5
"""A hand must be noticed within this many control periods."""
_DISTURBANCE_PERIODS = (20, 90)  # From the approach to about the release of a stack.


class Harness:
    """The `ViewSource` and the `Operator` of a trial. `inject_disturbance` gets each period's number."""

    speed = 1.0

    def __init__(
        self,
        simulated_cell: SimulatedCell,
        encoder: Encoder,
        inject_disturbance: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._simulated_cell, self._encoder, self._inject_disturbance = (
            simulated_cell,
            encoder,
            inject_disturbance,
        )
        self.periods = 0

    def create_trial(self, cell: Cell) -> Trial:
        return Trial(
            cell,
            self._simulated_cell.arm,
            SceneMonitor(self, self._encoder, cell, self._simulated_cell.objects),
            self,
        )

    def poll_view(self) -> LiveView:
        images, cameras = self._simulated_cell.capture_pair(), self._simulated_cell.cameras
        estimate = self._encoder.estimate_pair(images, cameras, self._simulated_cell.objects)
        return LiveView(images, cameras, estimate.positions_m, estimate.std_px)

    def wait(self) -> None:
        self._simulated_cell.arm.advance()

    def raise_if_stop_requested(self) -> None:
        self.periods += 1
        self._inject_disturbance(self.periods)

    def confirm(self, question: str, poll: Callable[[], object] | None = None) -> bool:
        return True

    def report_status(self, message: str) -> None:
        pass

    def report_progress(self, phase: Phase, fraction: float = 0.0) -> None:
        pass


def run_loop(
    how: str,
    goals: Goals,
    start: np.ndarray,
    stacks: Stacks,
    cell: Cell,
    encoder: Encoder,
    planner: Planner,
    seed: int,
) -> bool:
    """Whether contacts show `stacks` at the end; or, for a hand, whether the arm stopped in time.

    Raises:
        JobError: if the executor gave up, or stopped for no reason.
    """
    rng = np.random.default_rng(seed)
    due = int(rng.integers(*_DISTURBANCE_PERIODS))
    with closing(SimulatedCell(cell, goals.start.objects, seed)) as simulated_cell:

        def inject_disturbance(period: int) -> None:
            if period == due and how == "knocked":
                _displace_object(simulated_cell, [index for stack in stacks for index in stack], cell, rng)
            elif period == due and how == "hand reaches in":
                simulated_cell.insert_hand()

        simulated_cell.scatter() if how == "elsewhere" else simulated_cell.arm.reset(start)
        harness = Harness(simulated_cell, encoder, inject_disturbance)
        try:
            harness.create_trial(cell).run(goals, planner)
        except MotionStoppedError as stop:
            if stop.code != "intrusion" or not simulated_cell.hand:
                raise
            return harness.periods - due < STOP_PERIODS
        return not simulated_cell.hand and simulated_cell.arm.sim.find_stacks() == stacks


def _displace_object(
    simulated_cell: SimulatedCell, candidates: list[int], cell: Cell, rng: np.random.Generator
) -> None:
    """Shift one of the task's objects that the gripper is not touching to a free position."""
    sim = simulated_cell.arm.sim
    index = rng.choice(
        [index for index in candidates if not sim.compute_contacts()[ROBOT, index]] or candidates
    )
    shifts_m = DISPLACEMENT_M * compute_heading(rng.uniform(0, 2 * np.pi, 24))
    candidates_m = sim.poses[index, :3] + shifts_m
    obstacles_m = np.vstack([np.delete(sim.poses[:, :3], index, axis=0), sim.pinch_m])
    clearances_m = np.linalg.norm(candidates_m[:, None] - obstacles_m, axis=2).min(1)
    on_floor = np.array(
        [cell.basket.compute_floor_overhang_m(candidate_m) < -0.02 for candidate_m in candidates_m]
    )
    simulated_cell.arm.displace_object(index, shifts_m[(np.minimum(clearances_m, 0.075) + on_floor).argmax()])
