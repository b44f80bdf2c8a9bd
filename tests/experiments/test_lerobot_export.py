"""`mir demos export`. Tests that need LeRobot are skipped unless the extra `lerobot` is installed."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_experiments.lerobot_export import IMAGE_KEYS, generate_frames
from mir_tracking_agent.pipeline import attempt_imitation
from mir_tracking_agent.pipeline_types import Options

requires_lerobot = pytest.mark.skipif(not find_spec("lerobot"), reason="needs the extra `lerobot`")


@pytest.fixture(scope="module")
def imitation(stack_bag):
    return attempt_imitation(open_demonstration(stack_bag, Cell()), Options())


def test_frames_pair_each_set_point_with_the_next_and_follow_the_demonstration(
    imitation, stack_bag, stack_demonstration
):
    frames = list(generate_frames(imitation, open_demonstration(stack_bag, Cell()), 128))
    set_points = imitation.plan.trajectory.waypoints
    np.testing.assert_allclose([frame["observation.state"] for frame in frames], set_points, atol=1e-6)
    np.testing.assert_allclose([frame["action"] for frame in frames[:-1]], set_points[1:], atol=1e-6)
    assert frames[0]["task"] == "put green on blue"
    left_images = [pair.images[0].tobytes() for pair in stack_demonstration.pairs]
    indices = [left_images.index(frame[IMAGE_KEYS[2]].tobytes()) for frame in frames]
    assert indices == sorted(indices) and indices[0] == 0 and indices[-1] > 0.7 * len(left_images)
    assert not np.array_equal(frames[0][IMAGE_KEYS[0]], frames[-1][IMAGE_KEYS[0]])


def test_missing_extra_is_named(stack_bag, mir, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert "extra `lerobot`" in mir("demos", "export", stack_bag, "--out", "dataset", status=2)


@requires_lerobot
def test_export_without_a_success_writes_nothing(stack_demonstration, tmp_path, mir):
    write_demonstration(tmp_path / "still", stack_demonstration.pairs[:3], stack_demonstration.cameras)
    assert "nothing to export" in mir("demos", "export", tmp_path, "--out", tmp_path / "dataset", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["still"]


@requires_lerobot
@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="draccus, which lerobot-train uses, fails on 3.14")
def test_lerobot_train_runs_on_the_export(imitation, stack_bag, tmp_path, mir, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    root, run = tmp_path / "dataset", tmp_path / "run"
    assert "1 episodes" in mir("demos", "export", stack_bag, "--out", root)
    assert json.loads((root / "meta/info.json").read_text())["total_frames"] == len(imitation.plan.trajectory)
    assert "q01" in json.loads((root / "meta/stats.json").read_text())["action"]
    options = (
        f"--dataset.repo_id=local/mir --dataset.root={root} --output_dir={run} --steps=3 --batch_size=2 "
        "--num_workers=0 --log_freq=1 --policy.type=act --policy.device=cpu --policy.push_to_hub=false "
        "--policy.pretrained_backbone_weights=null --policy.dim_model=64 --policy.dim_feedforward=128 "
        "--policy.chunk_size=10 --policy.n_action_steps=10"
    )
    subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *options.split()], check=True)
    policy = json.loads((run / "checkpoints/last/pretrained_model/config.json").read_text())
    assert set(policy["input_features"]) == {"observation.state", *IMAGE_KEYS}
