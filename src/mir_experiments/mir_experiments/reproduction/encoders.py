"""The encoders that a reproduction compares: the paper's eight, the default one and the user's own."""

from __future__ import annotations

from dataclasses import replace

from mir_cell.cell import Cell
from mir_experiments.reproduction import paper_results
from mir_experiments.reproduction.config import ExperimentContext
from mir_perception.learning.export import export
from mir_perception.learning.train import TrainingConfig, train
from mir_sim_bridge.synthetic.generate import RECIPES, SceneConfig, generate

_BATCH_EPISODE_COUNT = 16


def prepare_encoders(context: ExperimentContext) -> dict[str, str]:
    """Return each encoder's name or file, by its label. A full study trains the paper's, or resumes that."""
    encoders = {
        name: _train_encoder(context, name) if context.config.full else name for name in paper_results.RATES
    }
    return encoders | {name: name for name in ("mir", *context.config.encoders) if name not in encoders}


def _train_encoder(context: ExperimentContext, method: str) -> str:
    experiment_config, directory = context.config, context.out / "encoders"
    data_directory, path = directory / "data", directory / f"{method}.onnx"
    if not path.exists():
        recipe = replace(RECIPES["paper"], seed=experiment_config.seed)
        generate(
            data_directory, experiment_config.paper_episodes, recipe, SceneConfig(Cell()), context.workers
        )
        batch_size = min(_BATCH_EPISODE_COUNT, experiment_config.paper_episodes - 1)
        settings = TrainingConfig(
            experiment_config.paper_steps, experiment_config.seed, method, episodes=batch_size, augment=True
        )
        train(data_directory, directory / method, settings)
        export(directory / method, path, data_directory)
    return str(path)
