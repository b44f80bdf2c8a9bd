"""Times each feature and a baseline in the same run, so that the ratios transfer between machines."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mir_cell.camera import stack_projections
from mir_cell.cell import Cell
from mir_demo_capture.demonstration import Demonstration, open_demonstration
from mir_experiments.benchmark import baseline
from mir_perception.encoder import Encoder
from mir_perception.learning.export import import_weights
from mir_perception.learning.methods import make_objective
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.plan import PlanningOptions
from mir_sim_bridge.rendering.baseline_renderer import create_baseline_renderer
from mir_sim_bridge.synthetic.generate import DatasetConfig, SceneConfig, generate
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.example_demonstration import write_example
from mir_tracking_agent.pipeline import plan_imitation, track_demonstration
from mir_tracking_agent.reporting.result_files import TRAJECTORY
from mir_utils.errors import JobError
from mir_utils.parallel import Workers, get_core_count

HEADER = ("what", "ms", "beside", "ms", "speed ratio")
_MIR = (sys.executable, "-m", "mir_cli")
_CALL_COUNT, _EPISODES_PER_ROUND = 20, 12


@dataclass(frozen=True)
class Timing:
    what: str
    seconds: float
    beside: str = ""
    beside_s: float | None = None

    def list_cells(self) -> list[str]:
        other = (
            [f"{1000 * self.beside_s:.1f}", f"{self.beside_s / self.seconds:.2f}"]
            if self.beside_s
            else ["", ""]
        )
        return [self.what, f"{1000 * self.seconds:.1f}", self.beside, *other]


def measure_timings(bag: Path | None, judge: str | None, mjcf: Path | None, rounds: int) -> Iterator[Timing]:
    """Yield median times over `rounds` rounds, in each of which a feature and its baseline alternate.

    Args:
        bag: a stack of the default cubes; by default, a rendered one.
        judge: a command to time beside `mir imitate`. The trajectory's file is added to it.
        mjcf: a model whose rendering is timed beside data generation.
    """

    def time_interleaved(*runners: Callable[[], object]) -> list[float]:
        return np.median(
            [[_measure_seconds(runner) for runner in runners] for _ in range(rounds)], 0
        ).tolist()

    if mjcf:
        _time_rendering_s(mjcf)  # Fails early for a bad file.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if bag is None:
            write_example(bag := directory / "stack", Cell(), "stack", "robot")
        recording = open_demonstration(bag, Cell())
        write_example(directory / "tower", Cell(), "tower")
        baselines = {
            "blobs, a script and one check": _make_process_call(sys.executable, "-m", baseline.__name__, bag)
        }
        if judge:
            baselines["the judge"] = _make_process_call(*shlex.split(judge), directory / "out" / TRAJECTORY)
        call_library = partial(_plan_from_bag, bag, Encoder())
        call_library()  # The first call also loads what later ones share.
        library_s, stack_s, *baselines_s, tower_s = time_interleaved(
            call_library,
            _make_process_call(*_MIR, "imitate", bag, "--out", directory / "out", "--overwrite"),
            *baselines.values(),
            _make_process_call(
                *_MIR, "imitate", directory / "tower", "--out", directory / "tall", "--overwrite"
            ),
        )
        for baseline_name, baseline_s in zip(baselines, baselines_s, strict=True):
            yield Timing("mir imitate, a stack", stack_s, baseline_name, baseline_s)
            yield Timing("a warm library call, bag to plan", library_s, baseline_name, baseline_s)
        yield Timing("mir imitate, a tower by hand", tower_s, baseline_name, baseline_s)
        yield Timing(
            "mir demo", _measure_seconds(_make_process_call(*_MIR, "demo", "--out", directory / "demo"))
        )
        yield Timing("mir --help", time_interleaved(_make_process_call(*_MIR, "--help"))[0])
        yield Timing("replanning a stack", time_interleaved(_time_planning(recording))[0])
        for pairs in (1, 4):
            ours_s, torch_s = np.divide(
                time_interleaved(*_time_encoding(recording, pairs)), _CALL_COUNT * pairs
            )
            yield Timing(f"encoding a pair, {pairs} at a time", ours_s, "eager torch", torch_s)
        for workers in sorted({1, get_core_count()}):
            what = f"generating an image, on {workers} of the cores"
            time_generation = partial(_time_generation_s, directory / f"data{workers}", workers, rounds)
            if not mjcf:
                yield Timing(what, time_generation())
                continue
            # Too slow to interleave, so the baseline is the faster of the runs just before and after.
            before_s, image_s, after_s = _time_rendering_s(mjcf), time_generation(), _time_rendering_s(mjcf)
            yield Timing(what, image_s, "rendering the model, in one loop", min(before_s, after_s))


def _measure_seconds(runner: Callable[[], object]) -> float:
    started_s = time.perf_counter()
    runner()
    return time.perf_counter() - started_s


def _make_process_call(*command: str | Path) -> Callable[[], None]:
    def run() -> None:
        if (process := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise JobError(
                f"{shlex.join(map(str, command))} failed, so its time means nothing. {process.stderr[-300:]}"
            )

    return run


def _plan_from_bag(bag: Path, encoder: Encoder) -> None:
    if reason := plan_imitation(track_demonstration(open_demonstration(bag, Cell()), encoder)).reason:
        raise JobError(f"{bag} cannot be imitated, so its time means nothing. {reason}")


def _time_planning(recording: Demonstration) -> Callable[[], object]:
    cell = recording.cell
    observation = observe_objects(
        recording.pairs(), recording.cameras, cell.load_objects(), cell.basket, Encoder()
    )
    return partial(
        load_tracker("sampling").plan, extract_goals(observation, cell.basket), cell, PlanningOptions()
    )


def _time_encoding(recording: Demonstration, pairs: int) -> list[Callable[[], object]]:
    """Return calls of the shipped encoder and of the same weights in torch, with equal thread counts."""
    encoder, objective = Encoder(), make_objective("mir").eval()
    import_weights(encoder.name, objective)
    torch.set_num_threads(min(get_core_count(), 4))
    images = np.stack([next(recording.pairs()).images] * pairs)
    matrices = torch.tensor(stack_projections(recording.cameras)).float().repeat(pairs, 1, 1, 1)
    eager = torch.no_grad()(partial(objective.compute_deployed_outputs, torch.from_numpy(images), matrices))
    calls = (partial(encoder.fixed_colour_detector.encode_pairs, images, recording.cameras), eager)
    return [partial(_call_repeatedly, call) for call in calls]


def _call_repeatedly(call: Callable[[], object]) -> None:
    for _ in range(_CALL_COUNT):
        call()


def _time_rendering_s(mjcf: Path) -> float:
    with create_baseline_renderer(mjcf) as render:
        return _measure_seconds(partial(_call_repeatedly, render)) / _CALL_COUNT


def _time_generation_s(directory: Path, workers: int, rounds: int) -> float:
    """Return the time per labelled image of the default recipe, including the workers' start-up."""
    recipe, episodes = DatasetConfig(), _EPISODES_PER_ROUND * rounds * workers
    seconds = _measure_seconds(
        partial(generate, directory, episodes, recipe, SceneConfig(Cell()), Workers(workers))
    )
    return seconds / (episodes * recipe.renderings * recipe.frames * 2)
