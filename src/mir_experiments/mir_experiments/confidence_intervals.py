"""Success rates with confidence intervals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Rate:
    """`count` successes of `total`, and the 95% Wilson interval of the proportion."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def from_outcomes(cls, outcomes: Iterable[bool]) -> Rate | None:
        """Return the rate of independent `outcomes`, or None if there are none."""
        if not (total := len(flags := list(outcomes))):
            return None
        return cls._from_effective_size(int(sum(flags)), total, total)

    @classmethod
    def from_clusters(cls, clusters: Sequence[Sequence[bool]]) -> Rate:
        """Return the rate of equally sized `clusters` of correlated outcomes, one cluster per demonstration.

        The interval uses Kish's effective sample size, or the cluster count if the clusters' rates are all
        equal.
        """
        outcomes = np.array(clusters, float)
        cluster_rates, rate = outcomes.mean(1), outcomes.mean()
        variance = cluster_rates.var(ddof=1) / len(cluster_rates) if len(cluster_rates) > 1 else 0
        effective_size = np.clip(
            rate * (1 - rate) / variance if variance else 0, len(cluster_rates), outcomes.size
        )
        return cls._from_effective_size(int(outcomes.sum()), outcomes.size, float(effective_size))

    @classmethod
    def _from_effective_size(cls, count: int, total: int, effective_size: float) -> Rate:
        rate = count / total
        centre = (rate * effective_size + _Z**2 / 2) / (effective_size + _Z**2)
        half_width = _Z * np.sqrt(rate * (1 - rate) * effective_size + _Z**2 / 4) / (effective_size + _Z**2)
        return cls(count, total, round(max(centre - half_width, 0), 4), round(min(centre + half_width, 1), 4))

    @property
    def percent(self) -> str:
        return f"{100 * self.count / self.total:.0f} {self._interval}"

    @property
    def _interval(self) -> str:
        return f"({100 * self.low:.0f}–{100 * self.high:.0f})"

    def __str__(self) -> str:
        return f"{self.count}/{self.total} {self.count / self.total:.0%} {self._interval}"
