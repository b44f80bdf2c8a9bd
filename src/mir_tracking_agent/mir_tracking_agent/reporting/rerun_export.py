"""An imitation as a recording for Rerun's viewer. Needs the extra `rerun`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import rerun as rr

from mir_cell.camera import CAMERA_NAMES
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_NAMES
from mir_sim_bridge.rendering.arm_geometry import sample_arm_geometry
from mir_tracking_agent.pipeline_types import Imitation
from mir_utils.atomic_io import atomic_output

_BOX_EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]


def write_rerun_recording(path: Path, imitation: Imitation) -> None:
    """Write what was seen on the timeline `demonstration`, and any plan on the timeline `plan`."""
    with atomic_output(path) as temporary_path:
        stream = rr.RecordingStream("mir")
        stream.save(temporary_path)
        try:
            stream.log("base", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
            messages = [
                imitation.reason or "Imitated in simulation.",
                *(w.message for w in imitation.warnings),
            ]
            stream.log("verdict", rr.TextDocument("\n\n".join(messages)), static=True)
            _log_demonstration(stream, imitation)
            stream.reset_time()
            _log_plan(stream, imitation)
            stream.flush()
        finally:
            stream.disconnect()


def _log_demonstration(stream: rr.RecordingStream, imitation: Imitation) -> None:
    tracked, observation = imitation.tracked, imitation.observation
    for name, camera in zip(CAMERA_NAMES, tracked.cameras, strict=True):
        pose = rr.Transform3D(translation=camera.position_m, mat3x3=camera.base_from_optical[:3, :3])
        pinhole = rr.Pinhole(
            image_from_camera=camera.intrinsics,
            width=camera.width,
            height=camera.height,
            image_plane_distance=0.1,
        )
        stream.log(["base", name], pose, pinhole, static=True)
    for frame_index, pair in enumerate(tracked.frames):
        stream.set_time("demonstration", duration=pair.time_s)
        for name, image in zip(CAMERA_NAMES, pair.images, strict=True):
            stream.log(["base", name], rr.Image(image).compress(jpeg_quality=90))
        poses = observation.poses[observation.time_s.searchsorted(pair.time_s)]
        _log_objects(stream, "tracked", observation.objects, poses, with_meshes=frame_index == 0)
        if frame_index == 0:
            _log_objects(stream, "unlisted", observation.unlisted.objects, observation.unlisted.poses, True)


def _log_plan(stream: rr.RecordingStream, imitation: Imitation) -> None:
    if not (imitation.plan and imitation.goals):
        return
    trajectory = imitation.plan.trajectory
    arm = sample_arm_geometry(imitation.cell, trajectory, len(trajectory))
    corners_m = np.concatenate([arm.surface_corners_m, arm.obstacle_corners_m])
    stream.log("base/cell", rr.LineStrips3D(corners_m[:, _BOX_EDGES].reshape(-1, 2, 3)), static=True)
    for index, time_s in enumerate(trajectory.time_s):
        stream.set_time("plan", duration=time_s)
        stream.log(
            "base/arm",
            rr.LineStrips3D(arm.segments_m[index], radii=arm.radii_m, colors=arm.rgb.astype(np.uint8)),
        )
        _log_objects(
            stream, "planned", imitation.goals.objects, imitation.plan.poses[index], with_meshes=index == 0
        )
        for name, angle_rad in zip(JOINT_NAMES, trajectory.joints_rad[index], strict=True):
            stream.log(["joints_rad", name], rr.Scalars(angle_rad))
        for name, clearances_m in arm.clearances_m.items():
            stream.log(["clearances_m", name], rr.Scalars(clearances_m[index]))


def _log_objects(
    stream: rr.RecordingStream, group: str, objects: ObjectSet, poses: np.ndarray, with_meshes: bool
) -> None:
    for index, (entry, pose) in enumerate(zip(objects, poses, strict=True)):
        # A list, so that a name is never parsed as a path.
        entity: list[object] = ["base", group, f"{index} {entry.name}"]
        stream.log(entity, rr.Transform3D(translation=pose[:3], quaternion=np.roll(pose[3:], -1)))
        if with_meshes:
            mesh, rgb = entry.surface, [round(level) for level in entry.display_rgb]
            stream.log(
                entity,
                rr.Mesh3D(vertex_positions=mesh.vertices_m, triangle_indices=mesh.faces, albedo_factor=rgb),
            )
