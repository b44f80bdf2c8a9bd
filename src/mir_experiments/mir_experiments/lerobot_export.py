"""Export of demonstrations and their imitated trajectories through LeRobot's data set writer."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mir_cell.camera import CAMERA_NAMES
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import JOINT_NAMES
from mir_cell.scene import Goals
from mir_cell.trajectory import PERIOD_S
from mir_demo_capture.demonstration import Demonstration, open_demonstration
from mir_demo_capture.rosbag.reader import find_bags
from mir_experiments.evaluation.runner import add_adjacent_objects_file, get_recording_name
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer
from mir_tracking_agent.pipeline import attempt_imitation
from mir_tracking_agent.pipeline_types import Imitation, Options
from mir_utils.atomic_io import atomic_output, require_new
from mir_utils.errors import JobError, MirError, require_extra

# LeRobot makes every image a policy input, and passes on only the keys under `observation.`.
IMAGE_KEYS = [
    f"observation.images.{prefix}{name}" for prefix in ("", "demonstration_") for name in CAMERA_NAMES
]
# LeRobot's version caps conflict with constraints.txt, so it gets an environment of its own.
_INSTALL_COMMAND = "python3.13 -m venv .venv-lerobot && .venv-lerobot/bin/pip install -e '.[lerobot]'"
_SOURCES_FILE = "meta/mir_recordings.json"


def export_lerobot(
    recordings_directory: Path,
    output_directory: Path,
    cell: Cell,
    options: Options,
    log: Callable[[str], None],
) -> int:
    """Imitate each recording, and write an episode for each success. Return the episode count.

    Args:
        log: receives the name of each recording, and the reason for any that is left out.

    Raises:
        JobError: no recording could be imitated. Nothing is written then.
    """
    require_new(output_directory)
    bags, names = find_bags(recordings_directory), []
    with require_extra("lerobot", _INSTALL_COMMAND):
        import datasets
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets.disable_progress_bars()
    with atomic_output(output_directory) as temporary_path, ExitStack() as cleanup:
        dataset = None
        for bag in bags:
            log(f"Imitating {bag}")
            try:
                demonstration = open_demonstration(bag, add_adjacent_objects_file(bag, cell))
                imitation = attempt_imitation(demonstration, options)
                if imitation.reason:
                    raise JobError(imitation.reason)
            except MirError as error:
                log(f"Leaving out {bag}: {error}")
                continue
            if dataset is None:
                side_px = demonstration.cameras[0].width
                dataset = LeRobotDataset.create(
                    "local/mir",
                    round(1 / PERIOD_S),
                    _describe_features(side_px),
                    temporary_path,
                    robot_type="sawyer_simulated",
                    use_videos=False,
                )
                cleanup.callback(dataset.finalize)
            for frame in generate_frames(imitation, demonstration, side_px):
                dataset.add_frame(frame)
            dataset.save_episode()
            names.append(get_recording_name(bag, recordings_directory))
        if not names:
            raise JobError(
                f"No recording in {recordings_directory} could be imitated, so there is nothing to export."
            )
        (temporary_path / _SOURCES_FILE).write_text(json.dumps(names, indent=2))
    return len(names)


def generate_frames(
    imitation: Imitation, demonstration: Demonstration, side_px: int
) -> Iterator[dict[str, Any]]:
    """Yield a LeRobot frame for each waypoint of the plan.

    A frame holds the rendered plan and the demonstration's pair with the same progress through the goals,
    as (side_px, side_px, 3) uint8 images.
    """
    plan, goals, progress = imitation.plan, imitation.goals, imitation.progress
    assert plan and goals and progress
    trajectory, time_s = plan.trajectory, imitation.observation.time_s
    set_points, task = trajectory.waypoints.astype(np.float32), _describe_task(goals)
    aligned_time_s = progress.align_times_s(time_s, trajectory.time_s[-1])
    pair_indices = np.searchsorted(aligned_time_s, trajectory.time_s).clip(max=len(time_s) - 1)
    pairs = enumerate(demonstration.pairs())
    pair_index, pair = next(pairs)
    with SceneRenderer(imitation.cell, goals.objects) as renderer:
        for index, poses in enumerate(plan.poses):
            while pair_index < pair_indices[index]:
                pair_index, pair = next(pairs)
            renderer.set_state(make_qpos(trajectory.joints_rad[index], trajectory.opening_m[index], poses))
            images = [*(renderer.render_rgb(camera) for camera in demonstration.cameras), *pair.images]
            yield {
                "task": task,
                "observation.state": set_points[index],
                "action": set_points[min(index + 1, len(set_points) - 1)],
                **{
                    key: cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA)
                    for key, image in zip(IMAGE_KEYS, images, strict=True)
                },
            }


def _describe_features(side_px: int) -> dict[str, dict[str, Any]]:
    axes = [*JOINT_NAMES, "gripper"]
    set_point = {"dtype": "float32", "shape": (len(axes),), "names": axes}
    image = {"dtype": "image", "shape": (side_px, side_px, 3), "names": ["height", "width", "channels"]}
    return {"action": set_point, "observation.state": set_point} | dict.fromkeys(IMAGE_KEYS, image)


def _describe_task(goals: Goals) -> str:
    names, steps = goals.objects.names, []
    for move in goals.moves:
        supports = " and ".join(names[index] for index in move.supports) or "the floor"
        steps.append(f"put {names[move.index]} on {supports}" if move.lifted else f"push {names[move.index]}")
    return ", then ".join(steps)
