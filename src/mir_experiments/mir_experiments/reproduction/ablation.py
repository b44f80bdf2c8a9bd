"""An ablation of the `mir` encoder. All variants are trained from scratch with the same settings."""

from __future__ import annotations

from dataclasses import asdict, replace

from mir_cell.cell import Cell
from mir_experiments.reproduction import embeddings
from mir_experiments.reproduction.config import ExperimentContext, ReportSection
from mir_experiments.reproduction.trials import Method, compute_stage_rate, imitate_all
from mir_perception.learning.export import export
from mir_perception.learning.train import TrainingConfig, train
from mir_sim_bridge.synthetic.generate import RECIPES, SceneConfig, generate

_VARIANTS = {
    "whole": ("mir", "default"),
    "no-position": ("mir-no-position", "default"),
    "no-tscn": ("mir-no-tscn", "default"),
    "no-cd-gcp": ("mir-no-cd-gcp", "default"),
    "no-hands": ("mir", "no-hands"),
}
_MANIPULATORS = ("robot", "stick", "hand")
_STEPS_PER_EPISODE = 4


def run_ablation(context: ExperimentContext) -> list[ReportSection]:
    """Evaluate the encoder without its position head, TSCN, CD-GCP, hands, or its learned dimensions."""
    encoders = {name: _train_variant(context, name) for name in _VARIANTS} | {"shipped": "mir"}
    embedded = embeddings.embed_all(context, list(encoders.values()))
    methods = [
        Method(encoder, "embedding" if name == "no-position" else "sampling")
        for name, encoder in encoders.items()
    ]
    records = imitate_all(context, methods, _MANIPULATORS, context.training_seeds)
    rows = []
    for name, encoder in encoders.items():
        encoder_records = [record for record in records if record.method.encoder == encoder]
        rates = [
            compute_stage_rate(
                [entry for entry in encoder_records if entry.manipulator == manipulator], "stacked"
            ).percent
            for manipulator in _MANIPULATORS
        ]
        rows.append([name, *rates, *embeddings.compute_scores(embedded[encoder])])
    zeroed = embeddings.compute_scores([entry.keep_positions() for entry in embedded["mir"]])
    rows.append(["shipped, 119 zeroed", *[""] * len(_MANIPULATORS), *zeroed])
    note = (
        f"Each variant has {context.config.steps} steps, and one seed. The sampling tracker reads no learned "
        "dimension, so zeroing those cannot change its rates. Without positions, the embedding tracker plans."
    )
    header = ["encoder", *(f"% stacked, {manipulator}" for manipulator in _MANIPULATORS), *embeddings.HEADER]
    return [
        ReportSection("Ablation of mir", note, header, rows, records=[asdict(record) for record in records])
    ]


def _train_variant(context: ExperimentContext, name: str) -> str:
    """Return the path of the variant `name`, after training it if the file does not exist."""
    (method, recipe), experiment_config, directory = _VARIANTS[name], context.config, context.out / "ablation"
    data, target = directory / f"data-{recipe}", directory / f"{name}.onnx"
    if not target.exists():
        episodes = max(experiment_config.steps // _STEPS_PER_EPISODE, 2)
        generate(
            data,
            episodes,
            replace(RECIPES[recipe], seed=experiment_config.seed),
            SceneConfig(Cell()),
            context.workers,
        )
        train(data, directory / name, TrainingConfig(experiment_config.steps, experiment_config.seed, method))
        export(directory / name, target, data)
    return str(target)
