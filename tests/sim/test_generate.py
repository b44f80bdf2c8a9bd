import numpy as np
import pytest
from PIL import Image

from mir_cell.camera import Camera, project
from mir_cell.cell import Cell, save_cell
from mir_perception.segmentation_labels import INTRUDER, ROBOT
from mir_perception.training_data import PairedEpisode, get_episode_path, list_episode_paths
from mir_sim_bridge.synthetic.generate import DatasetConfig, SceneConfig, make_episode


def test_generate_is_independent_of_worker_count_and_resuming(tmp_path, mir):
    mir("generate", "--out", tmp_path / "at once", "--episodes", 3, "--frames", 3, "--workers", 2)
    for episodes in (1, 3):
        mir("generate", "--out", tmp_path / "resumed", "--episodes", episodes, "--frames", 3, "--workers", 1)
    first, second = (
        [PairedEpisode.load(path).blob.tobytes() for path in list_episode_paths(tmp_path / name)]
        for name in ("at once", "resumed")
    )
    assert first == second and len(set(first)) == 3
    assert "other options" in mir("generate", "--out", tmp_path / "resumed", "--seed", 1, status=2)


def test_labels_lie_within_the_objects_projections_in_every_domain():
    domains = ("canonical", "invisible", "arm", "random", "hand", "stick")
    episode = make_episode(DatasetConfig(domains=domains, renderings=6, frames=4), SceneConfig(Cell()), 0)
    labels_by_domain = {}
    for domain, frame, view in np.ndindex(6, 4, 2):
        labels = episode.decode_labels(domain, frame, view)
        labels_by_domain.setdefault(episode.domains[domain], set()).update(labels.ravel())
        for index in range(3):
            corners_px = project(episode.projections[domain, frame, view], episode.corners_m[frame, index])
            pixels = np.argwhere(labels == index + 1)[:, ::-1]
            assert ((pixels > corners_px.min(0) - 1) & (pixels < corners_px.max(0) + 1)).all()
    assert labels_by_domain["invisible"] == {0, 1, 2, 3} and labels_by_domain["canonical"] == {
        0,
        1,
        2,
        3,
        ROBOT,
    }
    assert (
        INTRUDER in labels_by_domain["hand"] & labels_by_domain["stick"]
        and ROBOT not in labels_by_domain["hand"]
    )


def test_generate_uses_the_cell_cameras_and_photographs(tmp_path, mir):
    camera_positions_m = np.array([[0.7, -0.25, 0.7], [0.9, 0.3, 0.6]])
    cameras = [
        Camera.from_look_at(camera_position_m, np.array([0.6, 0, 0.03]), 250)
        for camera_position_m in camera_positions_m
    ]
    save_cell(Cell(basket={"wall_slope_rad": 0}).with_cameras(cameras), tmp_path / "cell.yaml")
    Image.new("RGB", (640, 480), (250, 10, 250)).save(tmp_path / "empty.png")
    mir(
        "generate",
        "--out",
        tmp_path / "data",
        "--episodes",
        1,
        "--cell",
        tmp_path / "cell.yaml",
        "--photos",
        tmp_path / "empty.png",
    )
    episode = PairedEpisode.load(get_episode_path(tmp_path / "data", 0))
    rendered_positions_m = -np.linalg.solve(episode.projections[..., :3], episode.projections[..., 3:])[
        ..., 0
    ]
    assert np.median(rendered_positions_m, (0, 1)) == pytest.approx(camera_positions_m, abs=0.02)
    medians = [np.median(episode.decode_image(*indices), (0, 1)) for indices in np.ndindex(2, 12, 2)]
    assert 0.2 < np.mean(abs(np.subtract(medians, (250, 10, 250))).max(1) < 5) < 0.8
