"""A linear probe of the objects' centres, for encoders whose embedding has no position entries."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np

_RIDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Probe:
    """`weights` (128, 9) and `offsets_m` (9,), and their median error on held-out episodes."""

    weights: np.ndarray
    offsets_m: np.ndarray
    error_m: float

    @classmethod
    def fit(cls, training: tuple[np.ndarray, np.ndarray], held_out: tuple[np.ndarray, np.ndarray]) -> Probe:
        """Fit by ridge regression. Each argument is embeddings (N, 128) and true centres (N, 3, 3)."""
        embeddings, centres_m = training[0].astype(float), training[1].reshape(-1, 9)
        centred = embeddings - embeddings.mean(0)
        normal = centred.T @ centred
        ridge = _RIDGE * np.trace(normal) + np.finfo(float).tiny
        weights = np.linalg.solve(normal + ridge * np.eye(len(normal)), centred.T @ centres_m)
        offsets_m = centres_m.mean(0) - embeddings.mean(0) @ weights
        residuals_m = cls(weights, offsets_m, 0.0).predict_positions_m(held_out[0]) - held_out[1]
        return cls(weights, offsets_m, float(np.median(np.linalg.norm(residuals_m, axis=2))))

    @classmethod
    def from_json(cls, text: str) -> Probe:
        weights, offsets_m, error_m = json.loads(text)
        return cls(np.array(weights), np.array(offsets_m), error_m)

    def to_json(self) -> str:
        return json.dumps([self.weights.tolist(), self.offsets_m.tolist(), self.error_m])

    def predict_positions_m(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the predicted centres (N, 3, 3) in `base`."""
        return (embeddings @ self.weights + self.offsets_m).reshape(-1, 3, 3)
