"""Selection and refinement of the trajectory for one move, by rollouts of the floating gripper.

The search ends early for an easy move: the most promising proposal is accepted if it succeeds under every
perturbation. Only if none does are the best ones refined by the cross-entropy method.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from mir_cell.polyline import compute_deviations_m
from mir_cell.scene import Scene
from mir_perception.tracking.support_relations import ROTATED_RAD, find_support
from mir_sim_bridge.physics.perturbation import NO_PERTURBATION, Perturbation, sample_perturbations
from mir_sim_bridge.physics.rollout import FloatingSim, Rollout
from mir_sim_bridge.plan import Progress
from mir_sim_bridge.planning.success_criteria import MoveFailure, check_contacts, evaluate_move
from mir_tracking_agent.trackers.sampling.convex_collision import ConvexPolytope, compute_clearance_m
from mir_tracking_agent.trackers.sampling.primitive import (
    GripperTrajectory,
    MotionPrimitive,
    MovePlanningProblem,
)
from mir_tracking_agent.trackers.sampling.reachability import ReachabilityChecker


@dataclass(frozen=True)
class CemSettings:
    """The cost function, the acceptance test and the sample sizes of the search.

    Attributes:
        failure_cost_m, low_clearance_cost_m: the penalties of a rollout that fails, and of one that ends
            within `min_neighbour_clearance_m` of another object.
        force_limit_fraction: of the cell's contact force limit, which a rollout may reach.
        acceptance_m, contained_acceptance_m: a proposal is accepted at once if no object ever ends farther
            than this from its predicted position. The second applies in a container.
        min_correction_m, max_correction_m: the range of end position errors that one retry compensates.
        screening_count: the number of perturbations on which each sample of a generation is evaluated.
        on_path_m: a proposal that stays this near the demonstrated path is simulated without ranking.
        lever_m: converts an orientation error to a distance.
        max_batch_count: of proposals. Later batches replace unreachable proposals.
    """

    failure_cost_m: float = 0.1
    low_clearance_cost_m: float = 0.03
    min_neighbour_clearance_m: float = 0.002
    force_limit_fraction: float = 0.5
    acceptance_m: float = 0.008
    contained_acceptance_m: float = 0.013
    min_correction_m: float = 0.003
    max_correction_m: float = 0.05
    population_size: int = 10
    elite_count: int = 3
    screening_count: int = 2
    on_path_m: float = 0.009
    lever_m: float = 0.04
    max_batch_count: int = 4


@dataclass(frozen=True)
class SearchLimits:
    """The numbers of perturbations, proposals and generations in one round of search for a move.

    `tilt_offsets_rad` are added to the most upright grasps, and `regrasps` enables two-grasp proposals.
    """

    perturbations: int
    proposals: int
    generations: int
    tilt_offsets_rad: tuple[float, ...] = (0.0,)
    regrasps: bool = False


@dataclass(frozen=True, eq=False)
class Candidate:
    """A proposal with offset parameters, and the results of its rollouts.

    Attributes:
        prediction_error_m: the largest distance of any object from its predicted end position.
        failures: for each rollout; the first is in the unperturbed scene.
        has_low_clearance: whether some rollout ends so near a neighbour that the object may rest on it too.
        poses: (K, 7) the objects' final poses in the first rollout.
    """

    proposal: MotionPrimitive
    parameter_offset: np.ndarray
    gripper_trajectory: GripperTrajectory
    cost_m: float
    prediction_error_m: float
    failures: tuple[MoveFailure | None, ...]
    has_low_clearance: bool
    poses: np.ndarray

    @property
    def failed(self) -> bool:
        return any(self.failures) or self.has_low_clearance


class MoveSearch:
    def __init__(
        self,
        problem: MovePlanningProblem,
        sim: FloatingSim,
        reachability: ReachabilityChecker,
        limits: SearchLimits,
        rng: np.random.Generator,
        deadline_s: float,
        progress: Progress,
        settings: CemSettings,
    ) -> None:
        """`deadline_s` is on the clock of `time.monotonic`."""
        self._problem, self._sim, self._limits, self._rng = problem, sim, limits, rng
        self._reachability, self._settings = reachability, settings
        self._deadline_s, self._progress, self._rollout_count = deadline_s, progress, 0
        self._perturbations = [
            NO_PERTURBATION,
            *sample_perturbations(limits.perturbations, len(problem.scene.objects), rng),
        ]

    def find_best(self, proposals: Sequence[MotionPrimitive]) -> Candidate | MoveFailure:
        """Return the best candidate, which may have failed, or the reason why all are unreachable."""
        candidates: list[Candidate] = []
        violations = []
        for proposal, gripper_trajectory in self._rank_proposals(proposals):
            if violation := self._reachability.find_violation(gripper_trajectory.waypoints):
                violations.append(violation)
                continue
            candidates.append(self._evaluate_initial(proposal, gripper_trajectory))
            if (
                not candidates[-1].failed
                and candidates[-1].prediction_error_m < self._get_acceptance_threshold_m()
            ):
                return candidates[-1]
            has_enough = len(candidates) >= self._limits.proposals / (
                1 if _get_cheapest(candidates).failed else 2
            )
            if has_enough or self._is_past_deadline():
                break
        if not candidates:
            verb = "rotate" if self._problem.move.rotation.magnitude() > ROTATED_RAD else "move"
            reason = f"to {verb} {self._problem.object_name}, {violations[0]}"
            remedy = "Move the objects towards the middle of the work area, or correct the cell file."
            return MoveFailure(float(self._problem.move.time_s[0]), reason, remedy)
        for candidate in sorted(candidates, key=lambda candidate: candidate.cost_m)[:2]:
            if _get_cheapest(candidates).failed and not self._is_past_deadline():
                candidates.append(self._refine_by_cem(candidate))
        return _get_cheapest(candidates)

    def _get_acceptance_threshold_m(self) -> float:
        is_contained = self._problem.get_containers(self._problem.move.poses[-1, :3])
        return self._settings.contained_acceptance_m if is_contained else self._settings.acceptance_m

    def _rank_proposals(
        self, proposals: Sequence[MotionPrimitive]
    ) -> Iterator[tuple[MotionPrimitive, GripperTrajectory]]:
        """Yield the proposals in batches by prior cost, each sorted by cost and path deviation."""
        reference_m, batch_size = self._problem.move.poses[:, :3], self._limits.proposals
        selected = sorted(proposals, key=lambda proposal: proposal.cost_m)[
            : self._settings.max_batch_count * batch_size
        ]
        for batch in batched(selected, batch_size):
            ranked = []
            for proposal in batch:
                gripper_trajectory = proposal.create_trajectory(np.zeros_like(proposal.sampling_std))
                deviations_m = compute_deviations_m(gripper_trajectory.path_m, reference_m)
                if deviations_m.max() < self._settings.on_path_m:  # No later proposal can be much better.
                    yield proposal, gripper_trajectory
                else:
                    ranked.append(
                        (
                            proposal.cost_m + deviations_m.mean() + 0.2 * deviations_m.max(),
                            proposal,
                            gripper_trajectory,
                        )
                    )
            yield from (
                (proposal, gripper_trajectory)
                for _, proposal, gripper_trajectory in sorted(ranked, key=lambda entry: entry[0])
            )

    def _evaluate_initial(
        self, proposal: MotionPrimitive, gripper_trajectory: GripperTrajectory
    ) -> Candidate:
        """Simulate a proposal, compensate its end position error, and test it under perturbation."""
        parameter_offset = np.zeros_like(proposal.sampling_std)
        rollouts = self._roll_out(gripper_trajectory, self._perturbations[:1])
        position_error_m = (
            rollouts[0].poses[-1, self._problem.move.index, :3] - gripper_trajectory.path_m[-1]
        )[:2]
        first = self._score_rollouts(proposal, parameter_offset, gripper_trajectory, rollouts)
        if (
            self._settings.min_correction_m
            < np.linalg.norm(position_error_m)
            < self._settings.max_correction_m
        ):
            corrected_offset = np.append(-position_error_m, parameter_offset[2:])
            corrected = replace(
                proposal.create_trajectory(corrected_offset), path_m=gripper_trajectory.path_m
            )
            corrected_rollouts = self._roll_out(corrected, self._perturbations[:1])
            second = self._score_rollouts(proposal, corrected_offset, corrected, corrected_rollouts)
            if second.cost_m + second.prediction_error_m < first.cost_m + first.prediction_error_m:
                first, rollouts = second, corrected_rollouts
        if first.failed:
            return first
        return self._score_rollouts(
            proposal,
            first.parameter_offset,
            first.gripper_trajectory,
            rollouts + self._roll_out(first.gripper_trajectory, self._perturbations[1:]),
        )

    def _refine_by_cem(self, best: Candidate) -> Candidate:
        """Refine `best` by the cross-entropy method.

        Each generation is screened on a few perturbations, and its best sample is evaluated on all.
        """
        proposal, mean, sampling_std = best.proposal, best.parameter_offset, best.proposal.sampling_std
        for _ in range(self._limits.generations):
            parameter_offsets = mean + sampling_std * self._rng.standard_normal(
                (self._settings.population_size, len(mean))
            )
            perturbations = sample_perturbations(
                self._settings.screening_count, len(self._problem.scene.objects), self._rng
            )
            ranked = sorted(
                (
                    self._evaluate(proposal, parameter_offset, perturbations)
                    for parameter_offset in parameter_offsets
                ),
                key=lambda candidate: candidate.cost_m,
            )
            elite = np.array(
                [candidate.parameter_offset for candidate in ranked[: self._settings.elite_count]]
            )
            mean, sampling_std = elite.mean(0), (sampling_std + elite.std(0)) / 2
            if all(ranked[0].failures):  # Every sample failed.
                break
            if not self._reachability.find_violation(ranked[0].gripper_trajectory.waypoints):
                best = _get_cheapest(
                    [best, self._evaluate(proposal, ranked[0].parameter_offset, self._perturbations)]
                )
            if not best.failed or self._is_past_deadline():
                break
        return best

    def _evaluate(
        self, proposal: MotionPrimitive, parameter_offset: np.ndarray, perturbations: Sequence[Perturbation]
    ) -> Candidate:
        gripper_trajectory = proposal.create_trajectory(parameter_offset)
        return self._score_rollouts(
            proposal, parameter_offset, gripper_trajectory, self._roll_out(gripper_trajectory, perturbations)
        )

    def _roll_out(
        self, gripper_trajectory: GripperTrajectory, perturbations: Sequence[Perturbation]
    ) -> list[Rollout]:
        self._progress(f"Planning how to move {self._problem.object_name}: {self._rollout_count} rollouts")
        self._rollout_count += len(perturbations)
        starts = [perturbation.apply_to(self._problem.scene.poses) for perturbation in perturbations]
        return self._sim.roll_out(
            [gripper_trajectory.waypoints] * len(perturbations),
            starts,
            [perturbation.friction for perturbation in perturbations],
        )

    def _score_rollouts(
        self,
        proposal: MotionPrimitive,
        parameter_offset: np.ndarray,
        gripper_trajectory: GripperTrajectory,
        rollouts: list[Rollout],
    ) -> Candidate:
        problem, move = self._problem, self._problem.move
        limit_n = self._settings.force_limit_fraction * problem.cell.limits.contact_force_n
        costs_m, prediction_errors_m, failures, low_clearances = [], [], [], []
        for rollout in rollouts:
            end_scene = Scene(problem.scene.objects, rollout.poses[-1])
            support_indices = find_support(end_scene, move.index, problem.cell.basket).indices
            evaluation = evaluate_move(
                move, problem.scene.objects, rollout.poses, support_indices, gripper_trajectory.detour_m
            )
            position_error_m = float(
                np.linalg.norm(rollout.poses[-1, move.index, :3] - gripper_trajectory.path_m[-1])
            )
            position_error_m = max(
                position_error_m, self._settings.lever_m * evaluation.orientation_error_rad
            )
            force_n = rollout.basket_force_n.max()
            failure = (
                check_contacts(move, problem.object_name, rollout.hit_obstacle, force_n, limit_n)
                or evaluation.failure
            )
            failures.append(failure)
            low_clearances.append(
                _has_low_clearance(end_scene, problem, self._settings.min_neighbour_clearance_m)
            )
            prediction_errors_m.append(max(position_error_m, evaluation.disturbance_m))
            penalty_m = (
                self._settings.failure_cost_m * bool(failure)
                + self._settings.low_clearance_cost_m * low_clearances[-1]
            )
            costs_m.append(
                evaluation.path_error_m + 0.5 * (position_error_m + evaluation.disturbance_m) + penalty_m
            )
        cost_m = float(np.mean(costs_m)) + 0.5 * proposal.cost_m
        return Candidate(
            proposal,
            parameter_offset,
            gripper_trajectory,
            cost_m,
            max(prediction_errors_m),
            tuple(failures),
            any(low_clearances),
            rollouts[0].poses[-1],
        )

    def _is_past_deadline(self) -> bool:
        return time.monotonic() > self._deadline_s


def _has_low_clearance(scene: Scene, problem: MovePlanningProblem, min_clearance_m: float) -> bool:
    if problem.move.support is None:
        return False
    excluded = {*problem.move.supports, *problem.get_containers(scene.positions_m[problem.move.index])}
    others = [
        ConvexPolytope.from_scene(scene, index) for index in problem.static_objects if index not in excluded
    ]
    return bool(
        compute_clearance_m([ConvexPolytope.from_scene(scene, problem.move.index)], others) < min_clearance_m
    )


def _get_cheapest(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.cost_m)
