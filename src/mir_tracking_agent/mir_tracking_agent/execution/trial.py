"""One attempt at a task on a cell: observe, plan, confirm, move, observe again, and replan if necessary."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mir_cell.arm import Arm, MotionStoppedError, start_arm
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import STROKE_M, STROKE_S
from mir_cell.scene import Goals, Move, Scene
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_perception.tracking.support_relations import find_stacks
from mir_sim_bridge.plan import Plan
from mir_sim_bridge.planning.approach import plan_approach, plan_park
from mir_sim_bridge.planning.success_criteria import END_TOLERANCE_M, compute_orientation_error_rad
from mir_tracking_agent.execution.expectation import Expectation
from mir_tracking_agent.execution.operator_interface import Operator, Phase
from mir_tracking_agent.execution.playback import Playback
from mir_tracking_agent.execution.scene_monitor import SceneMonitor, SceneObservation
from mir_tracking_agent.retarget import skip_moves
from mir_tracking_agent.scene_check import SceneError, fit_goals
from mir_tracking_agent.unlisted_obstacles import add_unlisted_obstacles
from mir_utils.errors import JobError

_REPLAN_DISPLACEMENT_M = 0.007
_REPLAN_ROTATION_RAD = np.radians(25)
_MOTION_ONSET_M = 0.002
_SLIP_STEPS = 4

type Planner = Callable[[Goals, np.ndarray], Plan]
"""Plans from goals and the arm's present joints."""


@dataclass(frozen=True)
class _ReplanRequest:
    completed_move_count: int
    reason: str


class Trial:
    """Nothing moves before the operator confirms it, and nothing moves by itself after a stop.

    Args:
        on_move_end: is called after each move, with the arm at rest.

    Attributes:
        replans: the reason for each.
        latest: the latest observation of the objects at rest.
        goals: those of the latest plan.
        started: whether the arm has been started.
    """

    def __init__(
        self,
        cell: Cell,
        arm: Arm,
        monitor: SceneMonitor,
        operator: Operator,
        on_move_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._cell, self._arm, self._monitor, self._operator = cell, arm, monitor, operator
        self._on_move_end = on_move_end
        self.replans: list[str] = []
        self.latest: SceneObservation | None = None
        self.goals: Goals | None = None
        self.started = False

    def run(self, goals: Goals, planner: Planner, max_replans: int = 3) -> None:
        """Do the task from where the objects are now. The arm is always stopped afterwards.

        Raises:
            JobError: if it was not done; `MotionStoppedError` and `SceneError` say more.
        """
        try:
            task = self.goals = fit_goals(goals, self._observe_scene().observation, self._cell.basket)
            while True:
                self._operator.report_progress(Phase.PLANNING)
                plan = planner(self.goals, self._arm.get_state().joints_rad)
                if not (request := self._execute_plan(self.goals, plan)):
                    break
                if len(self.replans) == max_replans:
                    raise JobError(f"{request.reason} Gave up after {max_replans} replans.")
                self.replans.append(request.reason)
                self._operator.report_status(f"{request.reason} Planning again.")
                completed_count = len(task.moves) - len(self.goals.moves) + request.completed_move_count
                self.goals = self._fit_remaining_goals(task, completed_count)
        except BaseException as error:
            self._arm.stop(error.code if isinstance(error, MotionStoppedError) else "abandoned", str(error))
            raise
        self._arm.stop("finished", "The task is done.")

    def release_and_park(self) -> None:
        """Offer to open a gripper that holds something, and then to park. Raises `JobError` on failure."""
        arm, operator = self._arm, self._operator
        try:
            if arm.get_state().holding and operator.confirm(
                "Open the gripper? What it holds will fall unless you take it."
            ):
                # The operator's hand may be in the work area, and the cameras may have failed.
                state = arm.get_state()
                start_arm(arm, self._monitor.source.wait)
                for opening_m in np.linspace(state.opening_m, STROKE_M, round(STROKE_S / PERIOD_S)):
                    operator.raise_if_stop_requested()
                    arm.step(state.joints_rad, opening_m)
                arm.stop("finished", "The gripper is open.")
            if operator.confirm("Park the arm above the basket? Stand clear."):
                self._start_arm(self._observe_scene().scene.poses)
                self._park_arm()
        finally:
            arm.stop("finished", "The run is over.")

    def _execute_plan(self, goals: Goals, plan: Plan) -> _ReplanRequest | None:
        trajectory, start = plan.trajectory, Expectation(plan.poses[0])
        duration_s = trajectory.time_s[-1] / self._operator.speed
        question = f"Carry out this plan, in {duration_s:.0f} s? Stand clear."
        if not self._operator.confirm(question, self._poll_sensors):
            raise MotionStoppedError("declined", "The operator did not confirm the plan.")
        self._operator.report_progress(Phase.MOVING)
        approach = plan_approach(
            self._get_obstructed_cell(),
            goals.start,
            self._arm.get_state(),
            trajectory.joints_rad[0],
            trajectory.opening_m[0],
        )
        if reason := self._check_scene(start, wait=True):
            return _ReplanRequest(0, reason)
        if not self.started:
            self.started = True
            self._start_arm(start.poses)
        if reason := self._execute_transit(approach, start):
            return _ReplanRequest(0, reason)

        playback = Playback(trajectory)
        for move_index, move in enumerate(goals.moves):
            if reason := self._execute_move(playback, plan, move_index, move):
                return _ReplanRequest(move_index, reason)
            expected = Scene(goals.objects, plan.poses[plan.move_end_indices[move_index]])
            scene = self._observe_scene().scene
            self._on_move_end()
            if not self._is_move_complete(move, scene, expected):
                name = goals.objects.names[move.index]
                return _ReplanRequest(move_index, f"Moving {name} did not end as planned.")
            errors_m = np.linalg.norm(scene.positions_m - expected.positions_m, axis=1)
            if move_index + 1 < len(goals.moves) and errors_m.max() > _REPLAN_DISPLACEMENT_M:
                return _ReplanRequest(move_index + 1, self._describe_displacement(int(errors_m.argmax())))
        return None

    def _is_move_complete(self, move: Move, scene: Scene, expected: Scene) -> bool:
        pose, expected_pose = scene.poses[move.index], expected.poses[move.index]
        error_m = np.linalg.norm(pose[:3] - expected_pose[:3])
        error_rad = compute_orientation_error_rad(scene.objects[move.index], pose, expected_pose)
        return bool(
            (move.supports or error_m <= END_TOLERANCE_M)
            and error_rad <= _REPLAN_ROTATION_RAD
            and find_stacks(scene, self._cell.basket) == find_stacks(expected, self._cell.basket)
        )

    def _execute_move(self, playback: Playback, plan: Plan, move_index: int, move: Move) -> str | None:
        """Execute one move, or reverse it and return the reason."""
        first_index, end_index = int(playback.position), plan.move_end_indices[move_index]
        grasp_index, name = plan.grasp_indices[move_index], self._monitor.objects.names[move.index]
        path_m = plan.poses[first_index:, move.index, :3]
        has_moved = np.linalg.norm(path_m - path_m[0], axis=1) > _MOTION_ONSET_M
        onset_index = first_index + int(has_moved.argmax())
        release_indices = [] if grasp_index is None else _find_releases(plan, grasp_index, end_index)
        empty_steps, is_reversing = 0, False

        def check_scene(wait: bool = False) -> str | None:
            index = int(playback.position)
            is_carrying = grasp_index is not None and grasp_index <= index <= release_indices[-1]
            moving_indices = (move.index, *move.carried_indices) if index >= onset_index else ()
            support_indices = move.supports if is_carrying and not is_reversing else ()
            return self._check_scene(Expectation(plan.poses[index], moving_indices, support_indices), wait)

        def check_carry() -> str | None:
            nonlocal empty_steps
            empty_steps = 0 if self._arm.get_state().holding else empty_steps + 1
            return check_scene() or (f"The {name} object slipped." if empty_steps >= _SLIP_STEPS else None)

        def check_safety() -> None:
            check_scene()

        if grasp_index is None:
            reason = self._execute_segment(playback, end_index, check_scene)
        else:
            reason = (
                self._execute_segment(playback, grasp_index, check_scene)
                or check_scene(wait=True)
                or (None if self._arm.get_state().holding else f"The fingers missed {name}.")
                or self._execute_segment(playback, release_indices[0], check_carry)
                or self._execute_segment(playback, end_index, check_safety)
            )
        is_reversing = True
        if reason and empty_steps >= _SLIP_STEPS:
            self._park_arm()  # The path back may lead through the dropped object.
        elif reason:
            self._execute_segment(playback, first_index, check_safety)
        return reason

    def _execute_segment(
        self, playback: Playback, goal_index: int, check: Callable[[], str | None], is_transit: bool = False
    ) -> str | None:
        """Move to waypoint `goal_index`, or decelerate to rest once `check` returns a reason."""
        reason = None
        playback.speed = 1.0 if is_transit else self._operator.speed
        for joints_rad, opening_m in playback.generate_set_points(goal_index):
            self._operator.raise_if_stop_requested()
            reason = check() or reason
            playback.speed = 0.0 if reason else 1.0 if is_transit else self._operator.speed
            self._arm.step(joints_rad, opening_m)
            if not is_transit:
                self._operator.report_progress(Phase.MOVING, playback.fraction)
        return reason

    def _execute_transit(self, trajectory: Trajectory, expected: Expectation) -> str | None:
        """Execute a trajectory that was planned to be slow, at its own speed."""
        return self._execute_segment(
            Playback(trajectory), len(trajectory) - 1, lambda: self._check_scene(expected), is_transit=True
        )

    def _start_arm(self, poses: np.ndarray) -> None:
        def check_safety() -> None:
            self._monitor.source.wait()
            self._check_scene(Expectation(poses))

        start_arm(self._arm, check_safety)

    def _park_arm(self) -> None:
        assert self.latest
        scene = self.latest.scene
        trajectory = plan_park(self._get_obstructed_cell(), scene, self._arm.get_state())
        self._execute_transit(trajectory, Expectation(scene.poses, range(len(scene.objects))))

    def _poll_sensors(self) -> None:
        self._monitor.source.poll_view()
        self._arm.get_state()

    def _check_scene(self, expected: Expectation, wait: bool = False) -> str | None:
        """Return the reason to replan, if an object is displaced. With `wait`, decide on new views."""
        check = self._monitor.wait_for_displacement_check if wait else self._monitor.poll_displacement
        index = check(self._arm.get_state().joints_rad, expected)
        return None if index is None else self._describe_displacement(index)

    def _describe_displacement(self, index: int) -> str:
        return f"The {self._monitor.objects.names[index]} object is not where it was expected."

    def _observe_scene(self) -> SceneObservation:
        self._operator.report_progress(Phase.PERCEIVING)
        self.latest = self._monitor.observe_scene(self._arm.get_state().joints_rad)
        return self.latest

    def _get_obstructed_cell(self) -> Cell:
        assert self.latest
        return add_unlisted_obstacles(self._cell, self.latest.observation.unlisted)

    def _fit_remaining_goals(self, task: Goals, completed_count: int) -> Goals:
        """Return the moves still to make, including any that have been undone."""
        observation, errors = self._observe_scene().observation, []
        for count in range(completed_count, -1, -1):
            try:
                return fit_goals(skip_moves(task, count), observation, self._cell.basket, same_positions=True)
            except SceneError as error:
                errors.append(error)
        raise errors[0]


def _find_releases(plan: Plan, grasp_index: int, end_index: int) -> list[int]:
    """Return the waypoints after which the fingers begin to open. A move with a regrasp has several."""
    is_opening = np.diff(plan.trajectory.opening_m[grasp_index : end_index + 1]) > 1e-6
    onsets = np.flatnonzero(is_opening & ~np.append(False, is_opening[:-1]))
    return (grasp_index + onsets).tolist() or [end_index]
