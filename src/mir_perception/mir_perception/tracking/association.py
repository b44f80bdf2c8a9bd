"""Choosing, in every frame and view, which candidate detection is which object."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mir_cell.camera import Cameras, compute_rays
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_perception.detectors.detections import ABSENT_LOGIT, Detections, is_same_instance
from mir_perception.tracking.stereo_matching import match_candidates, select_candidates


@dataclass(frozen=True)
class AssociationConfig:
    """Costs are negative log-likelihoods.

    Attributes:
        hidden_logit: a candidate below this is less likely than that the object is hidden in that view.
        max_logit: confidence above this counts no more, so that a clear look-alike cannot lure a track.
        stereo_bonus: for two candidates that agree on a point.
        claimed_cost: of taking a candidate that another object is tracking.
        claim_scale_m: being this much nearer to a candidate weighs as much as one unit of log-odds.
        jump_cost: of moving at `max_speed_m_s`; it grows with the speed's square, up to `max_jump_cost`.
        hidden_cost_per_m: of travel while not seen by both cameras.
        margin_m: objects are expected within this distance of the floor's edge, and not below the surface.
    """

    hidden_logit: float = -2.0
    max_logit: float = 2.5
    stereo_bonus: float = 2.0
    claimed_cost: float = 7.0
    claim_scale_m: float = 0.004
    start_cost: float = 15.0
    max_speed_m_s: float = 0.7
    jump_cost: float = 5.0
    max_jump_cost: float = 40.0
    hidden_cost_per_m: float = 100.0
    margin_m: float = 0.12
    still_px: float = 3.0
    beam_width: int = 16


_CONFIG = AssociationConfig()


def associate_detections(
    time_s: np.ndarray, detections: Detections, cameras: Cameras, basket: Basket
) -> Detections:
    """Return (T, 2, K) the candidates of `detections` (T, 2, K, M) that form each object's likeliest track.

    This is Viterbi's algorithm, whose states are a left and a right candidate, either of which may be none.
    Each surviving path carries the object's position. Where none is chosen, the logit is `ABSENT_LOGIT`;
    where both views agree, it is raised.
    """
    frame_count, _, object_count, candidate_count = detections.logits.shape
    state_candidates = np.stack(np.divmod(np.arange((candidate_count + 1) ** 2), candidate_count + 1))
    is_stereo = (state_candidates < candidate_count).all(0)
    costs, points_m = _compute_state_costs(detections, cameras, basket)
    origins_m = np.stack([camera.position_m for camera in cameras])
    directions = np.moveaxis(
        compute_rays(cameras, np.moveaxis(detections.centres_px, 1, 3).astype(float)), 3, 1
    )
    # For a state with one view, which that is and its candidate.
    lone_views = state_candidates.argmin(0)
    lone_candidates = state_candidates.min(0).clip(max=candidate_count - 1)
    is_lone = (state_candidates < candidate_count).sum(0) == 1
    objects, states = np.arange(object_count), np.arange(len(is_stereo))

    best = _choose_start(costs[0], detections.supports_px[0], state_candidates)
    totals = costs[0] + _CONFIG.start_cost * (states != best[:, None]) * is_stereo[best][:, None]
    positions_m = np.where(is_stereo[:, None], points_m[0], basket.position_m)
    fixed_s = np.tile(np.where(is_stereo, time_s[0], -np.inf), (object_count, 1))
    parents = np.zeros((frame_count, *totals.shape), np.int16)
    for frame in range(1, frame_count):
        origins, lines = (
            origins_m[lone_views],
            directions[frame, lone_views, :, lone_candidates].swapaxes(0, 1),
        )
        offsets_m = positions_m[:, :, None] - origins
        on_ray_m = origins + lines[:, None] * (offsets_m * lines[:, None]).sum(-1, keepdims=True)
        targets_m = np.where(is_lone[:, None], on_ray_m, positions_m[:, :, None])
        targets_m = np.where(is_stereo[:, None], points_m[frame][:, None], targets_m)
        distances_m = np.linalg.norm(targets_m - positions_m[:, :, None], axis=-1)
        elapsed_s = (time_s[frame] - fixed_s)[..., None]
        jumps = _CONFIG.jump_cost * (distances_m / (0.01 + _CONFIG.max_speed_m_s * elapsed_s)) ** 2
        is_unobserved = np.isfinite(elapsed_s) & ~(is_stereo[:, None] & is_stereo)
        jumps = (jumps + _CONFIG.hidden_cost_per_m * distances_m * is_unobserved).clip(
            max=_CONFIG.max_jump_cost
        )
        routes = totals[..., None] + jumps
        parents[frame] = parent = routes.argmin(1)
        totals = routes.min(1) + costs[frame]
        priorities = (
            costs[frame]
            + np.where(
                np.isfinite(fixed_s[objects, best])[:, None], distances_m[objects, best], _CONFIG.margin_m
            )
            / _CONFIG.claim_scale_m
        )
        totals += _CONFIG.claimed_cost * _count_claims(
            detections.supports_px[frame], state_candidates, totals.argmin(1), priorities
        )
        positions_m = targets_m[objects[:, None], parent, states]
        fixed_s = np.where(is_stereo, time_s[frame], fixed_s[objects[:, None], parent])
        best = totals.argmin(1)

    path = np.empty((frame_count, object_count), int)
    for frame in reversed(range(frame_count)):
        path[frame], best = best, parents[frame, objects, best]
    indices = state_candidates[:, path].swapaxes(0, 1)
    chosen = select_candidates(detections, indices.clip(max=candidate_count - 1))
    logits = np.where(
        indices < candidate_count,
        chosen.logits + _CONFIG.stereo_bonus * is_stereo[path][:, None],
        ABSENT_LOGIT,
    )
    return replace(chosen, logits=logits)


def infer_hidden_views(
    detections: Detections, cameras: Cameras, objects: ObjectSet, basket: Basket
) -> Detections:
    """Fill in the other view of each still object that only one camera sees, as if on the floor.

    Args:
        detections: (T, 2, K), as `associate_detections` returns them.
    """
    detections, is_visible = detections.map_arrays(np.copy), detections.logits > 0
    for view, index in np.argwhere((is_visible.mean(0) > 0.5) & ~is_visible.all(1).any(0)):
        centres_px = detections.centres_px[is_visible[:, view, index], view, index]
        centre_px = np.median(centres_px, axis=0).astype(float)
        if np.quantile(np.linalg.norm(centres_px - centre_px, axis=1), 0.9) > _CONFIG.still_px:
            continue
        direction, origin_m = (
            compute_rays(cameras, np.tile(centre_px, (2, 1)))[view],
            cameras[view].position_m,
        )
        height_m = basket.position_m[2] + np.ptp(objects[index].shape.vertices_m[:, 2]) / 2
        centre_m = origin_m + direction * (height_m - origin_m[2]) / min(direction[2], -1e-3)
        if basket.compute_floor_overhang_m(centre_m) < 0:
            hidden = np.s_[:, 1 - view, index]
            detections.centres_px[hidden] = cameras[1 - view].project(centre_m)
            detections.logits[hidden], detections.centre_std_px[hidden] = 0.1, _CONFIG.still_px
            detections.support_std_px[hidden], detections.visible_fractions[hidden] = 1e3, 0
            detections.held_logits[hidden] = 0
    return detections


def _compute_state_costs(
    detections: Detections, cameras: Cameras, basket: Basket
) -> tuple[np.ndarray, np.ndarray]:
    """Return (T, K, states) costs that ignore motion, and (T, K, states, 3) the stereo states' points."""
    matches = match_candidates(detections, cameras)
    outside_m = (
        np.linalg.norm((matches.points_m - basket.position_m)[..., :2], axis=-1)
        - np.hypot(*basket.floor_m) / 2
    )
    below_m = basket.position_m[2] - matches.points_m[..., 2]
    implausibility = ((np.maximum(outside_m, 3 * below_m) / _CONFIG.margin_m).clip(0) ** 4).clip(max=8)
    padding = [(0, 0), (0, 0), (0, 1), (0, 1)]
    costs = np.pad(matches.costs + implausibility - _CONFIG.stereo_bonus, padding)
    evidence = np.minimum(
        detections.logits, _CONFIG.max_logit + 0.1 * (detections.logits - _CONFIG.max_logit)
    )
    evidence = np.pad(evidence - _CONFIG.hidden_logit, [(0, 0), *padding[:3]])
    costs -= evidence[:, 0, :, :, None] + evidence[:, 1, :, None]
    return costs.reshape(*costs.shape[:2], -1), np.pad(matches.points_m, [*padding, (0, 0)]).reshape(
        *costs.shape[:2], -1, 3
    )


def _choose_start(costs: np.ndarray, supports_px: np.ndarray, state_candidates: np.ndarray) -> np.ndarray:
    """Return (K,) the states of least total cost in which no two objects share a detection."""
    is_same = is_same_instance(supports_px[:, :, :, None, None], supports_px[:, None, None])
    is_same = np.pad(is_same, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 1)])
    conflicts = np.logical_or(
        *(is_same[view][:, rows][..., rows] for view, rows in enumerate(state_candidates))
    )
    beams, totals = np.zeros((1, 0), int), np.zeros(1)
    for index, object_costs in enumerate(costs):
        is_blocked = conflicts[np.arange(index), beams, index].any(1)
        extended = np.where(is_blocked, np.inf, totals[:, None] + object_costs)
        parents, states = np.unravel_index(
            np.argsort(extended, None, "stable")[: _CONFIG.beam_width], extended.shape
        )
        beams, totals = np.column_stack([beams[parents], states]), extended[parents, states]
    return beams[0]


def _count_claims(
    supports_px: np.ndarray, state_candidates: np.ndarray, best_states: np.ndarray, priorities: np.ndarray
) -> np.ndarray:
    """Return (K, states) in how many views a state takes the detection of an object with a better claim.

    Args:
        supports_px: (2, K, M, 24) of one frame.
        best_states: (K,) each object's own choice.
        priorities: (K, states), the lower the better.
    """
    objects, counts = np.arange(len(best_states)), np.zeros(priorities.shape)
    is_weaker = (priorities[..., None] > priorities[objects, best_states]) & (
        objects[:, None, None] != objects
    )
    for view_supports_px, candidates in zip(supports_px, state_candidates, strict=True):
        is_detected = candidates < view_supports_px.shape[1]
        state_supports_px = view_supports_px[:, candidates * is_detected]
        is_same = is_same_instance(state_supports_px[:, :, None], state_supports_px[objects, best_states])
        counts += (is_same & is_weaker & is_detected[best_states]).any(-1) & is_detected
    return counts
