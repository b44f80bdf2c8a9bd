"""Inferring the objects' moves from goal embeddings, by comparing those with rendered candidates."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import binary_opening, gaussian_filter1d
from scipy.spatial.distance import cdist

from mir_cell.cell import Basket
from mir_cell.polyline import resample_by_count
from mir_cell.scene import Move, Scene
from mir_perception.tracking.support_relations import find_stacks
from mir_sim_bridge.plan import Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.candidates import (
    Candidates,
    CandidateSettings,
    FeatureFunction,
    create_candidates,
    get_extents_m,
)


@dataclass(frozen=True)
class InferenceSettings:
    """Costs of a path through the goals. A goal at distance d costs log(1 + d²), in `EmbeddingMetric` units.

    Attributes:
        outlier_distance: larger distances cost no more, since an occluded object matches no candidate.
        last_goal_weight: multiplies the cost of the last goal, which shows the outcome.
        move_cost: of each move from rest to rest.
        motion_cost: of each goal at which the object is in motion.
        step_cost, step_m: a step of length s between consecutive goals costs `step_cost` × (s / `step_m`)².
        explained_distance: no further move is sought once the last goal is this close.
        min_displacement_m: a shorter move is attributed to the error of the embedding.
        lift_height_m: a move between floor positions that rises this much is a lift, and otherwise a push.
        clearance_m: a lifted object's path passes this far above its supports and the other objects.
        pause_radius_m, pause_goal_count: this many consecutive goals this close to the top of another object
            end a move.
    """

    outlier_distance: float = 3.5
    last_goal_weight: float = 3.0
    move_cost: float = 1.2
    motion_cost: float = 0.15
    step_cost: float = 0.1
    step_m: float = 0.05
    explained_distance: float = 1.5
    min_displacement_m: float = 0.035
    lift_height_m: float = 0.02
    clearance_m: float = 0.012
    pause_radius_m: float = 0.025
    pause_goal_count: int = 3
    max_move_count: int = 6
    candidates: CandidateSettings = field(default_factory=CandidateSettings)


@dataclass(frozen=True, eq=False)
class _Path:
    """The cheapest explanation of G goals by one object: a candidate index (G,) for each."""

    candidates: Candidates
    indices: np.ndarray
    cost: float


def infer_moves(
    start: Scene,
    time_s: np.ndarray,
    goal_features: np.ndarray,
    basket: Basket,
    get_features: FeatureFunction,
    settings: InferenceSettings = InferenceSettings(),
    progress: Progress = ignore_progress,
) -> tuple[tuple[Move, ...], np.ndarray]:
    """Return the moves that best explain `goal_features` (G, D), of which the first shows `start`.

    Each round searches the paths of every object, keeps the first move of the cheapest, and continues from
    the scene and the goal at which that move ends.

    Returns:
        The moves, and each goal's distance (G,) from the nearest candidate of any round.
    """
    moves: list[Move] = []
    scene, residuals = start, np.full(len(time_s), np.inf)
    while len(time_s) > 1 and len(moves) < settings.max_move_count:
        covered_indices = {bottom for _, bottom in find_stacks(scene, basket)}
        paths = []
        for index in sorted(set(range(len(scene.objects))) - covered_indices):
            progress(f"Comparing motions of {scene.objects.names[index]} with the goals")
            candidates = create_candidates(scene, index, basket, get_features, settings.candidates)
            distances = cdist(goal_features, candidates.features)
            residuals[-len(time_s) :] = np.minimum(residuals[-len(time_s) :], distances.min(1))
            paths.append(_find_cheapest_path(candidates, distances, settings))
        path = min(paths, key=lambda entry: entry.cost)
        if not (span := _find_first_move(path, settings)):
            break
        moves.append(_create_move(scene, path, span, time_s, settings))
        scene, end_index = scene.apply_move(moves[-1]), span.stop - 1
        time_s, goal_features = time_s[end_index:], goal_features[end_index:]
        residual = np.linalg.norm(path.candidates.features[path.indices[end_index]] - goal_features[-1])
        if residual < settings.explained_distance and len(set(path.indices[end_index:])) == 1:
            break
    return tuple(moves), residuals


def _find_cheapest_path(candidates: Candidates, distances: np.ndarray, settings: InferenceSettings) -> _Path:
    """Run the Viterbi algorithm over paths that start at the first candidate and end at rest.

    Args:
        distances: (G, C) between the goals and the candidates.
    """
    goal_costs = np.log1p(np.square(np.minimum(distances, settings.outlier_distance))).astype(np.float32)
    goal_costs[-1] *= settings.last_goal_weight
    is_at_rest = np.arange(len(candidates.positions_m)) < len(candidates.supports)
    goal_costs[:, ~is_at_rest] += settings.motion_cost
    steps = candidates.positions_m / settings.step_m
    transition_costs = (settings.step_cost * cdist(steps, steps, "sqeuclidean")).astype(np.float32)
    transition_costs += settings.move_cost / 2 * np.add.outer(is_at_rest, is_at_rest, dtype=np.float32)
    np.fill_diagonal(transition_costs, 0)

    totals = [np.full(len(steps), np.inf, np.float32)]
    totals[0][0] = 0
    for costs in goal_costs[1:]:
        totals.append((transition_costs + totals[-1]).min(1) + costs)
    indices = [int(totals[-1][is_at_rest].argmin())]
    for previous_totals in totals[-2::-1]:
        indices.append(int((transition_costs[indices[-1]] + previous_totals).argmin()))
    return _Path(
        candidates, _snap_pauses(candidates, np.array(indices[::-1]), settings), float(totals[-1][indices[0]])
    )


def _snap_pauses(candidates: Candidates, indices: np.ndarray, settings: InferenceSettings) -> np.ndarray:
    """Mark the object as at rest wherever it stays on top of another, however soon it is picked up again."""
    for stacked_index, support in enumerate(candidates.supports):
        if support is not None:
            offsets_m = candidates.positions_m[indices] - candidates.positions_m[stacked_index]
            is_near = np.linalg.norm(offsets_m, axis=1) < settings.pause_radius_m
            is_paused = binary_opening(is_near, np.ones(settings.pause_goal_count))
            indices = np.where(is_paused, stacked_index, indices)
    return indices


def _find_first_move(path: _Path, settings: InferenceSettings) -> slice | None:
    """Return the goals from the last at the initial position to the first at rest after a real move."""
    offsets_m = path.candidates.positions_m[path.indices] - path.candidates.positions_m[0]
    is_displaced = np.linalg.norm(offsets_m, axis=1) > settings.min_displacement_m
    is_end = np.logical_or.accumulate(is_displaced) & (path.indices < len(path.candidates.supports))
    if not is_end.any():
        return None
    first_index = np.flatnonzero(path.indices[: is_displaced.argmax()] == 0)[-1]
    return slice(int(first_index), int(is_end.argmax()) + 1)


def _create_move(
    scene: Scene, path: _Path, span: slice, time_s: np.ndarray, settings: InferenceSettings
) -> Move:
    """Turn the path's coarse positions into a smooth move that clears the other objects."""
    candidates, indices = path.candidates, path.indices[span]
    index, knots_m, support = (
        candidates.object_index,
        candidates.positions_m[indices],
        candidates.supports[indices[-1]],
    )
    is_lifted = bool(
        support is not None
        or candidates.supports[0] is not None
        or knots_m[:, 2].max() > knots_m[[0, -1], 2].max() + settings.lift_height_m
    )
    path_m = resample_by_count(knots_m, 40)
    path_m[1:-1] = gaussian_filter1d(path_m, 3, axis=0, mode="nearest")[1:-1]
    if is_lifted:
        radii_m, half_heights_m = get_extents_m(scene)
        is_over = cdist(path_m[:, :2], scene.positions_m[:, :2]) < np.sqrt(2) * (radii_m + radii_m[index])
        is_over[:, index] = False
        # Objects beside either end are passed at the height of that end, not climbed.
        is_over &= ~is_over[[0, -1]].any(0) | np.isin(
            np.arange(len(radii_m)), [candidates.supports[0], support]
        )
        tops_m = np.where(is_over, scene.positions_m[:, 2] + half_heights_m + half_heights_m[index], -np.inf)
        min_heights_m = np.maximum(tops_m.max(1), knots_m[[0, -1], 2].min()) + settings.clearance_m
        # The object climbs at 45° towards each height that it must clear.
        min_heights_m = (min_heights_m - cdist(path_m[:, :2], path_m[:, :2])).max(1)
        path_m[:, 2] = np.maximum(path_m[:, 2], min_heights_m)
        path_m = resample_by_count(np.vstack([knots_m[0], path_m, knots_m[-1]]), len(path_m))
    poses = np.hstack([path_m, np.tile(scene.poses[index, 3:], (len(path_m), 1))])
    return Move(index, np.linspace(time_s[span][0], time_s[span][-1], len(poses)), poses, is_lifted, support)
