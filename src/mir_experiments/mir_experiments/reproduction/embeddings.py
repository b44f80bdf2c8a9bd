"""Analysis of the embeddings: the paper's Figure 3, frame alignment, and t-SNE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.manifold import TSNE

from mir_cell.object_set import DEFAULT_OBJECTS
from mir_experiments.benchmark.runner import get_cached_encoder
from mir_experiments.reproduction import paper_results
from mir_experiments.reproduction.config import (
    ExperimentContext,
    ReportSection,
    encode_figure_uri,
    make_stacking_case,
)
from mir_experiments.reproduction.encoders import prepare_encoders
from mir_perception.embedding import POSITION_SIZE

_PICTURED = ("tcn", "mir-paper", "mir")
_MARKERS = {"canonical": "o", "invisible": "x", "hand": "^"}
HEADER = ["Spearman, same domain", "Spearman, across", "alignment s", "alignment mm"]


@dataclass(frozen=True, eq=False)
class EmbeddedEpisodes:
    """One motion's N frames, in the domains of `_MARKERS`.

    Attributes:
        embeddings: (N, 128) for each domain.
        positions_m: (N, 3, 3) the objects' true ones.
    """

    time_s: np.ndarray
    positions_m: np.ndarray
    embeddings: Mapping[str, np.ndarray]

    def compute_distances(self, start: str) -> np.ndarray:
        """Return the distances (N,) from the first frame of domain `start` to each hand frame."""
        return np.linalg.norm(self.embeddings["hand"] - self.embeddings[start][0], axis=1)

    def match_frames(self) -> np.ndarray:
        """Return the index (N,) of the canonical frame that is nearest to each hand frame."""
        return cdist(self.embeddings["hand"], self.embeddings["canonical"]).argmin(1)

    def keep_positions(self) -> EmbeddedEpisodes:
        return replace(
            self, embeddings={name: rows[:, :POSITION_SIZE] for name, rows in self.embeddings.items()}
        )


def embed_all(context: ExperimentContext, encoders: Sequence[str]) -> dict[str, list[EmbeddedEpisodes]]:
    """Return the embeddings of every demonstration, by encoder."""
    by_demonstration = context.workers.map(
        partial(_embed_demonstration, encoders), context.seeds, "demonstrations"
    )
    return dict(zip(encoders, map(list, zip(*by_demonstration, strict=True)), strict=True))


def compute_scores(demonstrations: Sequence[EmbeddedEpisodes]) -> list[str]:
    """Return the cells under `HEADER`: means over `demonstrations`."""
    rows = []
    for episode in demonstrations:
        ranks = [
            spearmanr(episode.time_s[1:], episode.compute_distances(start)[1:]).statistic
            for start in ("hand", "canonical")
        ]
        errors_m = np.linalg.norm(
            episode.positions_m[episode.match_frames()] - episode.positions_m, axis=2
        ).max(1)
        rows.append(
            [
                *ranks,
                abs(episode.time_s[episode.match_frames()] - episode.time_s).mean(),
                1000 * errors_m.mean(),
            ]
        )
    return [f"{mean:.{decimals}f}" for mean, decimals in zip(np.mean(rows, 0), (3, 3, 2, 1), strict=True)]


def evaluate_embeddings(context: ExperimentContext) -> list[ReportSection]:
    """Distance against reachability, alignment of frames across domains, and t-SNE."""
    encoders = prepare_encoders(context)
    embedded = dict(zip(encoders, embed_all(context, list(encoders.values())).values(), strict=True))
    rows = [
        [name, *compute_scores(demonstrations), ", ".join(map(str, paper_results.SPEARMAN.get(name, ())))]
        for name, demonstrations in embedded.items()
    ]
    note = (
        f"{context.config.demos} stacks by hand. Spearman's correlation is that of time with the distance "
        "from the first frame: the hand's own, or the canonical cell's. Alignment matches each of the hand's "
        "frames to the nearest canonical one, and gives their mean gap in time, and in the farthest object's "
        "place."
    )
    header = ["encoder", *HEADER, "the paper's Spearman"]
    return [
        ReportSection(
            "Figure 3: reachability", note, header, rows, encode_figure_uri(_plot_reachability(embedded))
        ),
        ReportSection(
            "Alignment",
            "Frames of a hand, and the canonical frame that each encoder finds nearest.",
            picture_uri=encode_figure_uri(_plot_alignment(embedded, context.seeds[0])),
        ),
        ReportSection(
            "t-SNE",
            "Each colour is one motion, and darkens with time. Domains that an encoder aligns lie together.",
            picture_uri=encode_figure_uri(_plot_tsne(embedded)),
        ),
    ]


def _embed_demonstration(encoders: Sequence[str], seed: int) -> list[EmbeddedEpisodes]:
    demonstrations = {domain: make_stacking_case(domain, seed) for domain in _MARKERS}
    time_s = np.array([pair.time_s for pair in demonstrations["hand"].pairs])
    images = {
        domain: np.stack([pair.images for pair in episode.pairs])
        for domain, episode in demonstrations.items()
    }
    return [
        EmbeddedEpisodes(
            time_s,
            demonstrations["hand"].poses[..., :3],
            {
                domain: get_cached_encoder(name)
                .get_embedder(DEFAULT_OBJECTS)
                .embed(images[domain], episode.cameras)
                for domain, episode in demonstrations.items()
            },
        )
        for name in encoders
    ]


def _plot_reachability(embedded: Mapping[str, Sequence[EmbeddedEpisodes]]) -> Figure:
    figure, fractions = Figure((11, 6.5), layout="constrained"), np.linspace(0, 1, 50)
    for axes, (name, demonstrations) in zip(
        figure.subplots(-(-len(embedded) // 3), 3, sharex=True, sharey=True).flat,
        embedded.items(),
        strict=False,
    ):
        for start, label in (("hand", "same domain"), ("canonical", "across")):
            curves = np.array(
                [
                    np.interp(
                        fractions, episode.time_s / episode.time_s[-1], episode.compute_distances(start)
                    )
                    for episode in demonstrations
                ]
            )
            curves = (curves - curves.min(1, keepdims=True)) / np.ptp(curves, axis=1, keepdims=True)
            axes.plot(fractions, curves.mean(0), label=label)
            axes.fill_between(
                fractions, curves.mean(0) - curves.std(0), curves.mean(0) + curves.std(0), alpha=0.2
            )
        axes.set_title(name)
    figure.axes[0].legend()
    figure.supxlabel("fraction of the demonstration")
    figure.supylabel("distance from the first frame, scaled from 0 to 1")
    return figure


def _plot_alignment(embedded: Mapping[str, Sequence[EmbeddedEpisodes]], seed: int) -> Figure:
    hand, canonical = (make_stacking_case(domain, seed).pairs for domain in ("hand", "canonical"))
    frames = np.linspace(0, len(hand) - 1, 10).astype(int)
    strips = {"hand": [hand[frame] for frame in frames]}
    strips |= {
        name: [canonical[frame] for frame in embedded[name][0].match_frames()[frames]] for name in _PICTURED
    }
    figure = Figure((11, 4.5), layout="constrained")
    for axes, (name, pairs) in zip(figure.subplots(len(strips)), strips.items(), strict=True):
        axes.imshow(np.hstack([pair.images[0] for pair in pairs]))
        axes.set(ylabel=name, xticks=[], yticks=[])
    return figure


def _plot_tsne(embedded: Mapping[str, Sequence[EmbeddedEpisodes]]) -> Figure:
    figure = Figure((11, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(_PICTURED)), _PICTURED, strict=True):
        runs = [
            (colours, domain, rows)
            for colours, episode in zip(("Reds", "Blues", "Greens"), embedded[name], strict=False)
            for domain, rows in episode.embeddings.items()
        ]
        points = TSNE(random_state=0).fit_transform(np.concatenate([rows for *_, rows in runs]))
        for (colours, domain, _), xy in zip(
            runs, np.split(points, np.cumsum([len(rows) for *_, rows in runs])), strict=False
        ):
            shades = np.linspace(0.3, 1, len(xy))
            axes.scatter(*xy.T, 12, shades, marker=_MARKERS[domain], cmap=colours, vmin=0, vmax=1)
        axes.set(title=name, xticks=[], yticks=[])
    for domain, marker in _MARKERS.items():
        figure.axes[0].scatter([], [], 12, "grey", marker=marker, label=domain)
    figure.axes[0].legend()
    return figure
