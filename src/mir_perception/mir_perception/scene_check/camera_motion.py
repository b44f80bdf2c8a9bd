"""Whether a whole image has shifted against a reference, as opposed to something moving within it."""

from __future__ import annotations

import cv2
import numpy as np

ANALYSIS_SIZE_PX = 128
_TILE_COUNT = 8  # Along each side.
_MIN_TILE_CONTRAST = 0.006  # RMS of the band-passed log intensity.
_MATCH_CORRELATION, _CORRELATION_MARGIN = 0.75, 0.15
_STATIC_TILE_FRACTION, _MAX_CORRELATION_DROP = 0.6, 0.05
_MIN_SHIFTED_TILE_COUNT, _SHIFTED_TO_STATIC_RATIO = 5, 4
_MIN_SHIFT_PX = 1.2
_MIN_CORNER_COUNT = 4
_TILE_CENTRES_PX = (
    (np.indices((_TILE_COUNT,) * 2)[::-1].T.swapaxes(0, 1) + 0.5) * ANALYSIS_SIZE_PX / _TILE_COUNT
)


class ShiftEstimator:
    """Compares grey images (`ANALYSIS_SIZE_PX` square, float32, 0 to 255) with a reference image.

    A hand or a shadow changes some tiles and leaves others in place. Only a moved camera makes one
    transform fit many tiles while the identity fits almost none.
    """

    def __init__(self, reference: np.ndarray) -> None:
        self._reference = _band_pass(reference)
        self._energies = _average_tiles(self._reference**2)
        self._is_textured = self._energies > _MIN_TILE_CONTRAST**2
        self._corners_px = cv2.goodFeaturesToTrack(self._reference, 80, 0.002, 7)
        # Those of the last search that found no shift. The search is repeated only when they have dropped.
        self._searched_correlations = np.zeros_like(self._energies)

    def measure_shift_px(self, grey: np.ndarray) -> float | None:
        """Return the median displacement if the whole image has moved, and otherwise None."""
        image = _band_pass(grey)
        static = self._correlate_tiles(image)
        is_static = static > _MATCH_CORRELATION
        if (
            static > _MATCH_CORRELATION + _CORRELATION_MARGIN
        ).sum() >= _STATIC_TILE_FRACTION * self._is_textured.sum():
            return None
        was_static = self._searched_correlations > _MATCH_CORRELATION
        drops = (self._searched_correlations - static)[was_static]
        if (drops < _MAX_CORRELATION_DROP).sum() >= max(
            _STATIC_TILE_FRACTION * len(drops), 2 * _MIN_SHIFTED_TILE_COUNT
        ):
            return None
        for transform in self._propose_transforms(image):
            shifted = self._correlate_tiles(
                cv2.warpAffine(image, transform, image.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            )
            is_shifted = (shifted > _MATCH_CORRELATION) & (shifted > static + _CORRELATION_MARGIN)
            static_count = (is_static & (static > shifted + _CORRELATION_MARGIN)).sum()
            if is_shifted.sum() >= _MIN_SHIFTED_TILE_COUNT + _SHIFTED_TO_STATIC_RATIO * static_count:
                centres_px = _TILE_CENTRES_PX[is_shifted]
                shifts_px = centres_px @ transform[:, :2].T + transform[:, 2] - centres_px
                if (shift_px := float(np.median(np.linalg.norm(shifts_px, axis=1)))) >= _MIN_SHIFT_PX:
                    return shift_px
        self._searched_correlations = static
        return None

    def _correlate_tiles(self, image: np.ndarray) -> np.ndarray:
        """Return each tile's normalised correlation with the reference, or 0 where that has no texture."""
        norms = np.sqrt(self._energies * _average_tiles(image**2)) + 1e-12
        return self._is_textured * _average_tiles(self._reference * image) / norms

    def _propose_transforms(self, image: np.ndarray) -> list[np.ndarray]:
        """Return (2, 3) maps from the reference to `image`: a translation, and a fit to tracked corners."""
        spectra = np.fft.rfft2(np.tanh(np.stack([self._reference, image]) / (4 * _MIN_TILE_CONTRAST)))
        peak = np.unravel_index(np.fft.irfft2(spectra[0].conj() * spectra[1]).argmax(), image.shape)
        shift_px = (np.array(peak[::-1]) + ANALYSIS_SIZE_PX // 2) % ANALYSIS_SIZE_PX - ANALYSIS_SIZE_PX // 2
        transforms = [np.column_stack([np.eye(2), shift_px])] if shift_px.any() else []
        if self._corners_px is not None:
            before, after = (
                cv2.convertScaleAbs(np.tanh(12 * x), alpha=127, beta=128) for x in (self._reference, image)
            )
            tracked_px, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
                before,
                after,
                self._corners_px,
                (self._corners_px + shift_px).astype(np.float32),
                winSize=(15, 15),
                maxLevel=1,
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            )
            indices = np.flatnonzero(is_tracked)
            if len(indices) >= _MIN_CORNER_COUNT:
                fit, _ = cv2.estimateAffinePartial2D(
                    self._corners_px[indices], tracked_px[indices], ransacReprojThreshold=1.0
                )
                transforms += [] if fit is None else [fit]
        return transforms


def _band_pass(grey: np.ndarray) -> np.ndarray:
    """Return a difference of Gaussians of the log intensity, which exposure does not change."""
    log_grey = cv2.log(grey + 8)
    return cv2.GaussianBlur(log_grey, (5, 5), 1.0) - cv2.GaussianBlur(log_grey, (13, 13), 2.5)


def _average_tiles(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_TILE_COUNT, _TILE_COUNT), interpolation=cv2.INTER_AREA)
