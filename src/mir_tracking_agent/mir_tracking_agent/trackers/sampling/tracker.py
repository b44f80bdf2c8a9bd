"""The sampling tracker: plans the moves in sequence, and verifies the result in the full cell."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from mir_cell.cell import Cell
from mir_cell.polyline import resample_by_spacing
from mir_cell.robots.sawyer import NEUTRAL_RAD, STROKE_M
from mir_cell.scene import Goals, Scene
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.physics.rollout import FloatingSim
from mir_sim_bridge.plan import Plan, PlanningOptions, Progress, ignore_progress
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion, get_gripper_orientation
from mir_sim_bridge.planning.ik import IkError
from mir_sim_bridge.planning.success_criteria import MoveFailure
from mir_sim_bridge.planning.time_parameterization import retime_trajectory
from mir_sim_bridge.planning.verification import TrajectorySegment, VerificationFailure, verify
from mir_tracking_agent.trackers.sampling.cem_search import Candidate, CemSettings, MoveSearch, SearchLimits
from mir_tracking_agent.trackers.sampling.convex_collision import ConvexPolytope
from mir_tracking_agent.trackers.sampling.diagnosis import (
    check_payload,
    detect_ballistic_motion,
    explain_missing_grasps,
)
from mir_tracking_agent.trackers.sampling.elastic_band import KNOT_SPACING_M, deform_path
from mir_tracking_agent.trackers.sampling.pick_place import PickPlaceSettings, propose_pick_places
from mir_tracking_agent.trackers.sampling.primitive import MotionPrimitive, MovePlanningProblem
from mir_tracking_agent.trackers.sampling.push import PushSettings, propose_pushes
from mir_tracking_agent.trackers.sampling.reachability import ReachabilityChecker
from mir_tracking_agent.trackers.sampling.regrasp import propose_regrasps

_WIDE_TILT_OFFSETS_RAD = (0.0, -0.4, 0.4, -0.8, 0.8)
_SETTLE_S = 0.15


@dataclass(frozen=True)
class SamplingSettings:
    """All settings of the sampling tracker.

    Attributes:
        rounds: the increasingly wide searches. The last runs only if there is no verified plan yet.
        max_search_failure_count: a move that fails this often in the unperturbed scene is given up.
    """

    rounds: tuple[SearchLimits, ...] = (
        SearchLimits(perturbations=4, proposals=6, generations=2),
        SearchLimits(6, 10, 3, (0.0, -0.3, 0.3), regrasps=True),
        SearchLimits(6, 10, 3, _WIDE_TILT_OFFSETS_RAD, regrasps=True),
    )
    max_search_failure_count: int = 2
    cem: CemSettings = field(default_factory=CemSettings)
    pick_place: PickPlaceSettings = field(default_factory=PickPlaceSettings)
    push: PushSettings = field(default_factory=PushSettings)


class SamplingTracker:
    def __init__(self, settings: SamplingSettings | None = None) -> None:
        self._settings = settings or SamplingSettings()

    def plan(
        self,
        goals: Goals,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        """See `mir_sim_bridge.plan.Tracker`."""
        return _Planner(goals, cell, search, near_rad, progress, self._settings).plan()


@dataclass
class _Planner:
    goals: Goals
    cell: Cell
    search: PlanningOptions
    near_rad: np.ndarray
    progress: Progress
    settings: SamplingSettings
    steps: list[tuple[MovePlanningProblem, Candidate]] = field(default_factory=list)
    rejected_proposals: set[tuple[int, tuple[object, ...]]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._deadline_s = time.monotonic() + self.search.budget_s
        self._search_rng, self._verify_rng = np.random.default_rng(self.search.seed).spawn(2)
        self._sim = FloatingSim(self.cell, self.goals.start.objects)
        self._reachability = ReachabilityChecker(self.cell, self.near_rad)
        self._verified: list[tuple[Plan, list[TrajectorySegment]]] = []

    def plan(self) -> Plan:
        """Widen the search from the failed move on, until every attempt succeeds or the rounds run out."""
        search_failure_counts = Counter[int]()
        for limits in self.settings.rounds:
            if self._verified and limits is self.settings.rounds[-1]:
                break
            if failure := self._search_moves(limits):
                search_failure_counts[failure.move] += 1
            else:
                failure = self._verify_steps()
            if failure is None or time.monotonic() > self._deadline_s:
                break
            if search_failure_counts[failure.move] == self.settings.max_search_failure_count:
                break
            for _, candidate in self.steps[failure.move :][:1]:
                self.rejected_proposals.add((failure.move, candidate.proposal.name))
            del self.steps[failure.move :]
        if self._verified:
            plan, segments = max(self._verified, key=lambda entry: entry[0].success_rate)
            if failure is None and len(self._verified) == 1:
                return plan
            # The maximum of several success rates is biased, so the selected plan is verified again.
            confirmed, failure = self._run_attempts(plan.trajectory, segments)
            if confirmed:
                return confirmed
        assert failure
        move = self.goals.moves[failure.move]
        raise (
            detect_ballistic_motion(move, self.goals.objects[move.index].name) or failure.cause
        ).create_error()

    def _search_moves(self, limits: SearchLimits) -> VerificationFailure | None:
        start = self.goals.start
        while (move_index := len(self.steps)) < len(self.goals.moves):
            poses = self.steps[-1][1].poses if self.steps else self._sim.settle(start.poses)
            problem = MovePlanningProblem(
                self.goals.moves[move_index], Scene(start.objects, poses), self.cell
            )
            if payload_failure := check_payload(problem):
                raise payload_failure.create_error()
            if not (proposals := _propose_primitives(problem, limits, self.settings)):
                return VerificationFailure(move_index, explain_missing_grasps(problem))
            proposals = [
                proposal
                for proposal in proposals
                if (move_index, proposal.name) not in self.rejected_proposals
            ] or proposals
            best = MoveSearch(
                problem,
                self._sim,
                self._reachability,
                limits,
                self._search_rng,
                self._deadline_s,
                self.progress,
                self.settings.cem,
            ).find_best(proposals)
            if isinstance(best, MoveFailure):
                return VerificationFailure(move_index, best)
            self.steps.append((problem, best))
            if best.failures[0]:
                return VerificationFailure(move_index, best.failures[0])
        return None

    def _verify_steps(self) -> VerificationFailure | None:
        """Verify the current steps, and store the plan if it passes. Return any attempt's failure."""
        self.progress("Verifying the plan in the full cell")
        waypoints, segments = _join_trajectories(self.steps)
        try:
            trajectory = self._reachability.kinematics.solve(waypoints, self.near_rad)
        except IkError as error:
            move_index = sum(segment.waypoint_range.stop <= error.waypoint_index for segment in segments)
            return VerificationFailure.from_move(
                self.goals,
                move_index,
                f"the arm cannot reach {error.position_text}",
                "Move the objects closer to it.",
            )
        trajectory, new_indices = retime_trajectory(trajectory, waypoints[:, :3])
        bounds = [0, *(int(new_indices[segment.waypoint_range.stop - 1]) + 1 for segment in segments)]
        segments = [
            TrajectorySegment(
                slice(*index_range),
                segment.grasp_index and int(new_indices[segment.grasp_index]),
                segment.detour_m,
            )
            for segment, index_range in zip(segments, pairwise(bounds), strict=True)
        ]
        plan, failure = self._run_attempts(trajectory, segments)
        if plan:
            self._verified.append((plan, segments))
        return failure

    def _run_attempts(
        self, trajectory: Trajectory, segments: list[TrajectorySegment]
    ) -> tuple[Plan | None, VerificationFailure | None]:
        checker = self._reachability.collision_checker
        return verify(
            trajectory, segments, self.goals, self.cell, self.search.attempts, self._verify_rng, checker
        )


def _propose_primitives(
    problem: MovePlanningProblem, limits: SearchLimits, settings: SamplingSettings
) -> list[MotionPrimitive]:
    tilt_offsets_rad = _WIDE_TILT_OFFSETS_RAD if problem.move.carried_indices else limits.tilt_offsets_rad
    pick_places = propose_pick_places(problem, settings.pick_place, tilt_offsets_rad)
    proposals: list[MotionPrimitive] = [*propose_pushes(problem, settings.push), *pick_places]
    if problem.move.lifted and (not pick_places or (limits.regrasps and pick_places[0].grasp.is_tipping)):
        proposals += propose_regrasps(problem, settings.pick_place)
    return proposals


def _join_trajectories(
    steps: list[tuple[MovePlanningProblem, Candidate]],
) -> tuple[np.ndarray, list[TrajectorySegment]]:
    """Join the steps, with the gripper open and at rest between them. Return waypoints and segments."""
    motion = GripperMotion(steps[0][1].gripper_trajectory.waypoints[0, :6], STROKE_M)
    segments: list[TrajectorySegment] = []
    for problem, candidate in steps:
        gripper_trajectory = candidate.gripper_trajectory
        motion.follow(
            _plan_transit(problem, motion.pose, gripper_trajectory.waypoints[0, :6]), problem.free_speed_m_s
        ).grip(gripper_trajectory.waypoints[0, 6])
        grasp_index = (
            None
            if gripper_trajectory.grasp_index is None
            else len(motion.waypoints) + gripper_trajectory.grasp_index
        )
        motion.extend(gripper_trajectory.waypoints).grip(STROKE_M).wait(_SETTLE_S)
        waypoint_range = slice(segments[-1].waypoint_range.stop if segments else 0, len(motion.waypoints))
        segments.append(TrajectorySegment(waypoint_range, grasp_index, gripper_trajectory.detour_m))
    return motion.waypoints, segments


def _plan_transit(problem: MovePlanningProblem, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return collision-free gripper poses (N, 6) between two poses that are above the objects."""
    path_m = resample_by_spacing(np.array([start[:3], end[:3]]), KNOT_SPACING_M)
    poses = np.linspace(start, end, len(path_m))
    gripper = ConvexPolytope.from_gripper(path_m, get_gripper_orientation(poses), STROKE_M)
    poses[:, :3] = deform_path(problem, path_m, gripper).path_m
    return poses
