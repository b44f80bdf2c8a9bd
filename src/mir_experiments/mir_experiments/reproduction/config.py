"""The sizes of a reproduction, and the result type of its parts."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_sim_bridge.synthetic.demonstration_renderer import SyntheticDemonstration, render_demonstration
from mir_utils.parallel import Workers

_FIRST_SEED = 500_000  # Beyond those of the benchmark's suites.


@dataclass(frozen=True)
class ExperimentConfig:
    """Sizes of the experiments.

    Attributes:
        demos, attempts: for each manipulator, and for each demonstration.
        budget_s: of a tracker that learns, for each demonstration.
        steps: of training, for each encoder of the ablation.
        full: whether the paper's encoders are trained anew, and MPO with each of them.
        paper_steps, paper_episodes: of that training, for each encoder.
        encoders: the user's own, by name or file.
    """

    demos: int
    attempts: int
    budget_s: float
    steps: int
    full: bool = False
    seed: int = 0
    paper_steps: int = 1750
    paper_episodes: int = 4445
    encoders: tuple[str, ...] = ()


QUICK = ExperimentConfig(demos=10, attempts=3, budget_s=120, steps=300)
FULL = ExperimentConfig(demos=10, attempts=100, budget_s=1200, steps=20_000, full=True)


@dataclass(frozen=True)
class ExperimentContext:
    out: Path
    config: ExperimentConfig
    workers: Workers

    @property
    def seeds(self) -> range:
        """The demonstrations' seeds. One seed gives the same motion with every manipulator."""
        first = 10**6 * self.config.seed + _FIRST_SEED
        return range(first, first + self.config.demos)

    @property
    def training_seeds(self) -> range:
        """The seeds for the parts that train agents or encoders: the first two, unless `config.full`."""
        return self.seeds if self.config.full else self.seeds[:2]


@dataclass(frozen=True)
class ReportSection:
    """A table, a figure or both.

    Attributes:
        links: for each row, a page that it leads to.
        records: the raw results behind the table.
    """

    title: str
    note: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    picture_uri: str | None = None
    links: list[str] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)


def make_stacking_case(manipulator: str, seed: int) -> SyntheticDemonstration:
    return render_demonstration("stack", manipulator, seed, Cell(), DEFAULT_OBJECTS)


def encode_figure_uri(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
