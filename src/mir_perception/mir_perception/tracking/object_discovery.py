"""Finding whatever lies on the work surface, with no description of it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy  # It imports `optimize` on first use, which most runs never reach.

from mir_cell.camera import Cameras, compute_rays
from mir_cell.cell import Basket
from mir_perception.detectors.appearance_detector import AppearanceDetector
from mir_perception.detectors.detections import ABSENT_LOGIT, Detections, is_same_instance
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS, IS_WILDCARD, make_flag_query
from mir_perception.tracking.silhouette import Silhouette, pool_silhouettes
from mir_perception.tracking.stereo_matching import match_candidates

_CANDIDATE_COUNT = 16
_MIN_LOGIT, _MIN_PAIR_SCORE, _MIN_LONE_LOGIT = -2.5, -2.0, 1.0
_RGB_STD = 0.15
_SILHOUETTE_MARGIN_PX = 3
_MARGIN_M, _MAX_HEIGHT_M = 0.04, 0.2


@dataclass(frozen=True, eq=False)
class DiscoveredObject:
    """Something that the wildcard query found. `rgb` is from 0 to 255, and `score` is log-odds."""

    silhouette: Silhouette
    centre_m: np.ndarray
    rgb: np.ndarray
    score: float


def discover_objects(
    images: np.ndarray,
    cameras: Cameras,
    basket: Basket,
    detector: AppearanceDetector,
    known_supports_px: np.ndarray | None = None,
    min_score: float = _MIN_PAIR_SCORE,
) -> list[DiscoveredObject]:
    """Return the objects that stand still on the surface, or on each other, most confident first.

    Args:
        images: (N, 2, S, S, 3), a few frames.
        known_supports_px: (2, K, 24) silhouettes of objects that are to be left out.
        min_score: of the sum of both views' logits.
    """
    queries = np.tile(make_flag_query(IS_WILDCARD), (2, 1, 1))
    candidates = _pool_frames(detector.run_queries(images, queries, _CANDIDATE_COUNT))
    logits, supports_px = candidates.logits[0, :, 0], candidates.supports_px[0, :, 0]
    known_px = supports_px[:, :0] if known_supports_px is None else known_supports_px
    logits[is_same_instance(supports_px[:, :, None], known_px[:, None]).any(-1)] = ABSENT_LOGIT
    matches, rgb = match_candidates(candidates, cameras), candidates.rgb[0, :, 0]
    points_m = matches.points_m[0, 0]
    colour_costs = (np.square(rgb[0][:, None] - rgb[1]).sum(-1) / _RGB_STD**2 / 2).clip(max=4)
    scores = logits[0][:, None] + logits[1] - matches.costs[0, 0] - colour_costs
    is_valid = (scores > min_score) & (np.minimum(logits[0][:, None], logits[1]) > _MIN_LOGIT)
    for left, right in np.argwhere(is_valid):
        is_valid[left, right] = _is_in_work_area(points_m[left, right], basket)
    pairs_found = _assign_pairs(np.where(is_valid, scores - min_score, 0))

    discovered = []
    for pair in pairs_found:
        detections = candidates[:, [0, 1], 0, list(pair)]
        silhouette = pool_silhouettes(detections, cameras)
        discovered.append(
            DiscoveredObject(silhouette, points_m[pair], _average_rgb(detections), float(scores[pair]))
        )
    is_matched = np.zeros(logits.shape, bool)
    is_matched[[[0], [1]], np.reshape(pairs_found, (-1, 2)).T.astype(int)] = True
    # A candidate within a known object's silhouette is probably a part of it.
    is_part = (supports_px[:, :, None] < known_px[:, None] + _SILHOUETTE_MARGIN_PX).all(-1).any(-1)
    for view, index in np.argwhere((logits > _MIN_LONE_LOGIT + max(min_score, 0)) & ~is_matched & ~is_part):
        occluders_px = np.vstack([supports_px[1 - view, is_matched[1 - view]], known_px[1 - view]])
        discovered += _fit_lone_candidate(candidates[:, :, 0, index], view, occluders_px, cameras, basket)
    return sorted(discovered, key=lambda found: -found.score)


def _assign_pairs(gains: np.ndarray) -> list[tuple[int, int]]:
    """Return the disjoint (row, column) pairs with the largest total of positive `gains`."""
    if not gains.any():
        return []
    pairs = zip(*scipy.optimize.linear_sum_assignment(gains, maximize=True), strict=True)
    return [pair for pair in pairs if gains[pair] > 0]


def _pool_frames(detections: Detections) -> Detections:
    """Return (1, 2, 1, M) the first frame's candidates, averaged over the frames, without duplicates.

    A candidate that moves, as a part of the manipulator does, loses its confidence.
    """
    first_px = detections.supports_px[:1]
    is_same = is_same_instance(first_px[..., None, :], detections.supports_px[..., None, :, :])
    counterparts = np.where(is_same, detections.logits[..., None, :], -np.inf).argmax(-1)
    matched = detections[(*np.indices(counterparts.shape)[:3], counterparts)]
    weights = is_same.any(-1) / is_same.any(-1).sum(0)
    pooled = matched.map_arrays(lambda array: np.einsum("nvqm,nvqm...->vqm...", weights, array)[None])
    logits = np.where(is_same.any(-1), matched.logits, 2 * _MIN_LOGIT).mean(0, keepdims=True)
    is_duplicate = np.tril(is_same[:1], -1).any(-1)
    return replace(pooled, logits=np.where(is_duplicate, ABSENT_LOGIT, logits))


def _fit_lone_candidate(
    detections: Detections, view: int, other_supports_px: np.ndarray, cameras: Cameras, basket: Basket
) -> list[DiscoveredObject]:
    """Return the object of `detections[0, view]` if another object hides it in the other view."""
    detections = replace(detections, logits=np.where(np.arange(2) == view, detections.logits, ABSENT_LOGIT))
    direction, origin_m = (
        compute_rays(cameras, detections.centres_px[0].astype(float))[view],
        cameras[view].position_m,
    )
    if direction[2] > -0.05:
        return []
    centre_m = origin_m + direction * (basket.position_m[2] + 0.02 - origin_m[2]) / direction[2]
    reach_px = CONTOUR_DIRECTIONS @ cameras[1 - view].project(centre_m)
    if not (
        _is_in_work_area(centre_m, basket)
        and (reach_px < other_supports_px + _SILHOUETTE_MARGIN_PX).all(-1).any()
    ):
        return []
    silhouette = pool_silhouettes(detections, cameras)
    return [
        DiscoveredObject(silhouette, centre_m, _average_rgb(detections), float(detections.logits[0, view]))
    ]


def _average_rgb(detections: Detections) -> np.ndarray:
    weights = (detections.logits[0] > ABSENT_LOGIT) * detections.visible_fractions[0].clip(0.1, 1)
    return 255 * np.average(detections.rgb[0], 0, weights).clip(0, 1)


def _is_in_work_area(point_m: np.ndarray, basket: Basket) -> bool:
    return bool(
        basket.compute_floor_overhang_m(point_m) < _MARGIN_M
        and -0.01 < basket.compute_clearance_m(point_m) < _MAX_HEIGHT_M
    )
