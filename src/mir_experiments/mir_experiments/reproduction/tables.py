"""The MIR paper's Tables I and II, and the comparison of trackers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from matplotlib.figure import Figure

from mir_experiments.confidence_intervals import Rate
from mir_experiments.reproduction import paper_results
from mir_experiments.reproduction.config import ExperimentContext, ReportSection, encode_figure_uri
from mir_experiments.reproduction.encoders import prepare_encoders
from mir_experiments.reproduction.trials import Method, TrialRecord, compute_stage_rate, imitate_all

_STAGES = ("lifted", "stacked")
_TRACKERS = [Method("mir", name) for name in ("sampling", "mpo", "mpo-warm", "gsp", "gsp-inverse")]
_REPRODUCTION = Method("mir-paper", "mpo")


def build_encoder_tables(context: ExperimentContext) -> list[ReportSection]:
    """Lift and stack rates for each encoder and manipulator."""
    sections, encoders = [], prepare_encoders(context)
    for tracker in ("embedding", "mpo") if context.config.full else ("embedding",):
        methods = {label: Method(encoder, tracker) for label, encoder in encoders.items()}
        records = imitate_all(context, list(methods.values()), paper_results.MANIPULATORS, context.seeds)
        note = (
            f"From the start scene and the goal embeddings alone. "
            f"{_describe_protocol(context, context.seeds)} "
            f"After each slash is the paper's rate. {paper_results.DIFFERENCES}"
        )
        header = ["encoder", *paper_results.MANIPULATORS, "all", "seconds"]
        for index, stage in enumerate(_STAGES):
            rows = [
                _format_encoder_row(label, _select_records(records, method), index)
                for label, method in methods.items()
            ]
            stored_records = [] if index else [asdict(record) for record in records]
            title = f"Tables I and II: % {stage}, by {tracker}"
            sections.append(ReportSection(title, note, header, rows, records=stored_records))
    return sections


def build_tracker_table(context: ExperimentContext) -> list[ReportSection]:
    """Compare the trackers on the same demonstrations, with their learning curves."""
    methods = [*_TRACKERS, _REPRODUCTION]
    manipulators = paper_results.MANIPULATORS if context.config.full else ("hand",)
    records = imitate_all(context, methods, manipulators, context.training_seeds)
    header = [
        "encoder, tracker",
        "% lifted",
        "% stacked",
        "plans verified",
        "% of goals, first and best",
        "seconds",
    ]
    note = (
        f"Shown by: {', '.join(manipulators)}. {_describe_protocol(context, context.training_seeds)} "
        f"A tracker that learns has {context.config.budget_s:.0f} s; its best run is replayed open loop. "
        "Steps are the cell's for MPO, and updates for GSP."
    )
    rows = [_format_tracker_row(_select_records(records, method)) for method in methods]
    figure_uri = encode_figure_uri(_plot_curves([_select_records(records, method) for method in methods[1:]]))
    return [
        ReportSection(
            "Trackers", note, header, rows, figure_uri, records=[asdict(record) for record in records]
        )
    ]


def _describe_protocol(context: ExperimentContext, seeds: range) -> str:
    return (
        f"{len(seeds)} demonstrations for each manipulator, and {context.config.attempts} attempts at "
        "each (the paper: 10 and 100). In brackets are 95% intervals, clustered by demonstration."
    )


def _select_records(records: Sequence[TrialRecord], method: Method) -> list[TrialRecord]:
    return [record for record in records if record.method == method]


def _format_encoder_row(name: str, records: Sequence[TrialRecord], stage: int) -> list[str]:
    cells = []
    for column, manipulator in enumerate(paper_results.MANIPULATORS):
        rate = compute_stage_rate(
            [record for record in records if record.manipulator == manipulator], _STAGES[stage]
        )
        cells.append(
            rate.percent
            + (f" / {paper_results.RATES[name][stage][column]}" if name in paper_results.RATES else "")
        )
    by_motion = [
        [flag for record in records if record.seed == seed for flag in getattr(record, _STAGES[stage])]
        for seed in dict.fromkeys(record.seed for record in records)
    ]
    return [name, *cells, Rate.from_clusters(by_motion).percent, _format_seconds(records)]


def _format_tracker_row(records: Sequence[TrialRecord]) -> list[str]:
    curves = [[point.reached / point.goals for point in record.curve] for record in records if record.curve]
    goals = (
        "{:.0f}, {:.0f}".format(*100 * np.mean([(curve[0], max(curve)) for curve in curves], 0))
        if curves
        else ""
    )
    verified = f"{sum(record.claimed for record in records)}/{len(records)}"
    rates = [compute_stage_rate(records, stage).percent for stage in _STAGES]
    return [str(records[0].method), *rates, verified, goals, _format_seconds(records)]


def _format_seconds(records: Sequence[TrialRecord]) -> str:
    return f"{np.median([record.seconds for record in records]):.1f}"


def _plot_curves(groups: Sequence[Sequence[TrialRecord]]) -> Figure:
    figure = Figure((11, 2.6), layout="constrained")
    for axes, records in zip(figure.subplots(1, len(groups), sharey=True), groups, strict=True):
        for curve in (record.curve for record in records):
            percentages = [100 * point.reached / point.goals for point in curve]
            axes.plot([point.steps for point in curve], percentages, ".-", alpha=0.7)
        axes.set(title=str(records[0].method), xlabel="steps", ylim=(-3, 103))
    figure.axes[0].set_ylabel("% of goals reached")
    return figure
