import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mir_cell.cell import Cell
from mir_perception.embedders import load_onnx_embedder
from mir_perception.learning import device_data, train
from mir_perception.learning.checkpoint import load_checkpoint, save_checkpoint
from mir_perception.learning.methods import METHODS
from mir_sim_bridge.synthetic.generate import RECIPES, DatasetConfig, SceneConfig, generate
from mir_utils.parallel import Workers


@pytest.fixture(autouse=True)
def _limit_held_out_batches(monkeypatch):
    monkeypatch.setattr(train, "_HELD_OUT_BATCHES", 1)


@pytest.fixture
def no_workers_or_plots(monkeypatch):
    """Skip starting a loader process and drawing the curves, which take longer than a short run."""
    monkeypatch.setattr(train, "_prefetch_batches", lambda sample_batch, steps, _: map(sample_batch, steps))
    monkeypatch.setattr(train, "write_curves", lambda *_: None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    generate(
        directory := tmp_path_factory.mktemp("data"),
        3,
        DatasetConfig(frames=3),
        SceneConfig(Cell()),
        Workers(1),
    )
    return directory


@pytest.fixture(scope="module")
def paper_data(tmp_path_factory):
    recipe = replace(RECIPES["paper"], frames=10)
    generate(directory := tmp_path_factory.mktemp("paper"), 3, recipe, SceneConfig(Cell()), Workers(1))
    return directory


@pytest.mark.slow
def test_interrupted_run_resumes_to_the_same_weights_and_learns(data, tmp_path, monkeypatch, mir):
    settings, write_curves = train.TrainingConfig(steps=12, episodes=1), train.write_curves
    monkeypatch.setattr(train, "_CHECKPOINT_STEPS", 6)
    train.train(data, tmp_path / "whole", settings)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(train, "write_curves", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train.train(data, tmp_path / "cut", settings)
    monkeypatch.setattr(train, "write_curves", write_curves)
    train.train(data, tmp_path / "cut", settings)

    uninterrupted, resumed = (load_checkpoint(tmp_path / name) for name in ("whole", "cut"))
    torch.testing.assert_close(resumed["objective"], uninterrupted["objective"])
    assert uninterrupted["history"][1]["masks"] < uninterrupted["history"][0]["masks"]
    assert (tmp_path / "cut" / "losses.png").exists()
    assert "other data or options" in mir("train", "--data", data, "--out", tmp_path / "cut", status=2)


@pytest.mark.slow
def test_shipped_encoder_survives_import_and_export_at_any_batch_size(
    data, tmp_path, mir, stack_demonstration
):
    mir("train", "--data", data, "--out", tmp_path / "run", "--steps=1", "--init=mir", "--learning-rate=1e-9")
    assert "shift" in mir(
        "export", tmp_path / "run", "--out", tmp_path / "own.onnx", "--int8", "--data", data
    )
    exported, shipped = load_onnx_embedder(str(tmp_path / "own.onnx")), load_onnx_embedder("mir")
    images, cameras = (
        np.stack([pair.images for pair in stack_demonstration.pairs[:5]]),
        stack_demonstration.cameras,
    )
    embeddings = exported.embed(images, cameras)
    assert embeddings == pytest.approx(
        np.vstack([exported.embed(pair[None], cameras) for pair in images]), abs=1e-4
    )
    assert embeddings[:, :9] == pytest.approx(shipped.embed(images, cameras)[:, :9], abs=0.03)
    assert exported.origin["before"] == shipped.origin
    assert "exists" in mir("export", tmp_path / "run", "--out", tmp_path / "own.onnx", status=2)


@pytest.mark.parametrize("method", list(METHODS)[1:])
@pytest.mark.usefixtures("no_workers_or_plots")
def test_every_method_trains_its_own_losses_and_no_others(method, data, paper_data, tmp_path):
    is_mir_variant = method.startswith("mir-no")
    settings = train.TrainingConfig(steps=1, method=method, episodes=1, frames=2)
    train.train(data if is_mir_variant else paper_data, tmp_path, settings)
    (row,) = load_checkpoint(tmp_path)["history"]
    terms = {"position" if name == "centre" else name for name in row}
    assert terms & {loss for _, losses in METHODS.values() for loss in losses} == set(METHODS[method][1])


@pytest.mark.usefixtures("no_workers_or_plots")
def test_paper_encoder_is_exported_with_a_probe(data, paper_data, tmp_path, mir):
    assert "--recipe paper" in mir("train", "--data", data, "--out", tmp_path, "--method", "tscn", status=2)
    train.train(paper_data, tmp_path, train.TrainingConfig(steps=2, method="mir-paper", episodes=1, frames=8))
    assert "probe" in mir("export", tmp_path, "--out", tmp_path / "own.onnx", "--data", paper_data)
    assert not load_onnx_embedder(str(tmp_path / "own.onnx")).has_positions


@pytest.mark.usefixtures("no_workers_or_plots")
def test_preloaded_frames_train_the_same_weights_and_augmentation_changes_them(paper_data, tmp_path):
    settings = train.TrainingConfig(steps=2, method="tscn", episodes=1, frames=4, augment=True)
    train.train(paper_data, tmp_path / "streamed", settings)
    train.train(paper_data, tmp_path / "preloaded", settings, preload=True)
    train.train(paper_data, tmp_path / "plain", replace(settings, augment=False), preload=True)
    streamed, preloaded, plain = (
        load_checkpoint(tmp_path / name) for name in ("streamed", "preloaded", "plain")
    )
    assert preloaded["history"][0] == pytest.approx(streamed["history"][0], rel=1e-3)
    assert plain["history"][0]["tscn"] != pytest.approx(streamed["history"][0]["tscn"], rel=1e-3)


@pytest.mark.usefixtures("no_workers_or_plots")
def test_checkpoint_without_the_augment_setting_resumes(paper_data, tmp_path):
    settings = train.TrainingConfig(steps=2, method="tscn", episodes=1, frames=4)
    train.train(paper_data, tmp_path, settings, preload=True)
    state = load_checkpoint(tmp_path)
    del state["origin"]["settings"]["augment"]
    state["history"][-1]["step"] = 1
    save_checkpoint(tmp_path, state)
    train.train(paper_data, tmp_path, settings, preload=True)
    assert [row["step"] for row in load_checkpoint(tmp_path)["history"]] == [1, 2]


def test_preload_refuses_data_larger_than_the_device(paper_data, tmp_path, mir, monkeypatch):
    monkeypatch.setattr(device_data, "_get_memory_bytes", lambda _: 10**6)
    options = ("--method", "tscn", "--batch", 16, "--preload")
    assert "--preload needs" in mir("train", "--data", paper_data, "--out", tmp_path, *options, status=2)


@pytest.mark.slow
def test_two_processes_under_torchrun_learn_from_both_their_batches(data, tmp_path, mir):
    arguments = ["train", "--data", data, "--steps", "2", "--out"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [*torchrun, "--nproc-per-node", "2", "-m", "mir_cli", *arguments, tmp_path / "two"], check=True
    )
    mir(*arguments, tmp_path / "one")
    single_process, two_processes = (load_checkpoint(tmp_path / name) for name in ("one", "two"))
    difference = (
        single_process["objective"]["network.mask_head.weight"]
        - two_processes["objective"]["network.mask_head.weight"]
    ).abs()
    assert two_processes["history"][-1]["step"] == 2 and 1e-4 < difference.max() < 0.02
