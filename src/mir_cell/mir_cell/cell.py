"""The cell file: cameras, basket, tool, obstacles, limits and robot. The defaults are the canonical cell."""

from __future__ import annotations

import math
import re
import shutil
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import yaml
from pydantic import Field, field_validator, model_validator
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera, Cameras, make_pose_matrix
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.objects_file import load_objects
from mir_cell.robot_config import RobotConfig
from mir_utils.atomic_io import write_text_atomic
from mir_utils.default_paths import make_dated_path
from mir_utils.yaml_file import ConfigModel, read_yaml, require_range

FORMAT = 1
_LAYOUT_SECTIONS = {"basket", "tool", "obstacles", "limits"}

Coordinate = Annotated[float, require_range(-5, 5, "metres")]
Length = Annotated[float, require_range(0.001, 5, "metres")]
Yaw = Annotated[float, require_range(-6.3, 6.3, "radians")]
ImageSide = Annotated[int, require_range(16, 16384, "pixels")]
FocalLength = Annotated[float, require_range(10, 100_000, "pixels")]
Vector = tuple[Coordinate, Coordinate, Coordinate]

CANONICAL_FOCAL_PX = 64 / np.tan(np.radians(35 / 2))
CANONICAL_CAMERAS: Cameras = (
    Camera.from_look_at(np.array([0.97, -0.375, 0.2848]), np.array([0.6, -0.01, 0.033]), CANONICAL_FOCAL_PX),
    Camera.from_look_at(np.array([0.97, 0.375, 0.2848]), np.array([0.6, 0.01, 0.033]), CANONICAL_FOCAL_PX),
)


class Calibration(ConfigModel):
    """One camera's intrinsics, and the pose of its optical frame in `base`."""

    width: ImageSide
    height: ImageSide
    focal_px: tuple[FocalLength, FocalLength]
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = ()
    position_m: Vector
    quaternion_xyzw: tuple[float, float, float, float]

    @field_validator("distortion")
    @classmethod
    def _validate_distortion(cls, terms: tuple[float, ...]) -> tuple[float, ...]:
        if len(terms) not in (0, 4, 5, 8, 12, 14):
            raise ValueError(f"must have OpenCV's 4, 5, 8, 12 or 14 terms, not {len(terms)}")
        return terms

    @field_validator("quaternion_xyzw")
    @classmethod
    def _validate_quaternion(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs((length := math.hypot(*quaternion)) - 1) > 0.02:
            raise ValueError(f"must have a length of 1, not {length:.3g}")
        return quaternion

    @classmethod
    def from_camera(cls, camera: Camera) -> Self:
        return cls(
            width=camera.width,
            height=camera.height,
            focal_px=camera.intrinsics.diagonal()[:2].tolist(),
            centre_px=camera.intrinsics[:2, 2].tolist(),
            distortion=camera.distortion,
            position_m=camera.position_m.tolist(),
            quaternion_xyzw=Rotation.from_matrix(camera.base_from_optical[:3, :3]).as_quat().tolist(),
        )

    def get_camera(self) -> Camera:
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        pose = make_pose_matrix(Rotation.from_quat(self.quaternion_xyzw).as_matrix(), self.position_m)
        intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(self.width, self.height, intrinsics, pose, self.distortion)


class CameraEntry(ConfigModel):
    topic: str
    calibration: Calibration | None = None

    @field_validator("topic")
    @classmethod
    def _validate_topic(cls, topic: str) -> str:
        if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
            raise ValueError(f"must be a ROS topic, such as /camera/image_raw, not {topic!r:.40}")
        return topic


class LeftCameraEntry(CameraEntry):
    topic: str = "/camera/front_left/image_raw"


class RightCameraEntry(CameraEntry):
    topic: str = "/camera/front_right/image_raw"


class CameraPair(ConfigModel):
    front_left: LeftCameraEntry = LeftCameraEntry()
    front_right: RightCameraEntry = RightCameraEntry()

    @model_validator(mode="after")
    def _validate_distinct_topics(self) -> Self:
        if self.front_left.topic == self.front_right.topic:
            raise ValueError("must be on two different topics")
        return self


class Basket(ConfigModel):
    """A level, rectangular floor with four sloping walls. A slope of zero makes it a flat table."""

    position_m: Vector = (0.6, 0.0, 0.0483)
    yaw_rad: Yaw = 0.0
    floor_m: tuple[Length, Length] = (0.237, 0.237)
    wall_slope_rad: Annotated[float, require_range(0, 1.5, "radians")] = 0.445
    wall_length_m: Length = 0.37

    @property
    def planes(self) -> np.ndarray:
        """(5, 4) floor and walls, with unit normals n and offsets d: n·x + d is the height above each."""
        headings = self.yaw_rad + np.arange(4) * np.pi / 2
        outward = np.column_stack([np.cos(headings), np.sin(headings), np.zeros(4)])
        wall_bases_m = self.position_m + outward * np.tile(self.floor_m, 2)[:, None] / 2
        up = np.array([0.0, 0.0, 1.0])
        normals = np.vstack([up, np.cos(self.wall_slope_rad) * up - np.sin(self.wall_slope_rad) * outward])
        return np.column_stack([normals, -(normals * np.vstack([self.position_m, wall_bases_m])).sum(1)])

    def compute_clearance_m(self, points_m: np.ndarray) -> np.ndarray:
        """Return the signed distance of points (..., 3) above the nearest surface."""
        planes = self.planes
        return (points_m @ planes[:, :3].T + planes[:, 3]).min(-1)

    def compute_floor_overhang_m(self, point_m: np.ndarray) -> float:
        """Return a point's horizontal distance outside the floor's edge; negative inside it."""
        offset_m = Rotation.from_euler("z", -self.yaw_rad).apply(point_m - self.position_m)
        return float((abs(offset_m[:2]) - np.divide(self.floor_m, 2)).max())


class Tool(ConfigModel):
    """How the gripper is mounted on the flange.

    Attributes:
        pinch_offset_m: from the flange to the point between the fingertips, along the flange's z axis.
        yaw_rad: right-handed rotation of the gripper about that axis, relative to the canonical mounting.
    """

    pinch_offset_m: Annotated[float, require_range(0.15, 0.35, "metres")] = 0.2012
    yaw_rad: Yaw = 0.0


class Obstacle(ConfigModel):
    """A fixed box that the arm and what it carries must keep clear of."""

    position_m: Vector
    size_m: tuple[Length, Length, Length]
    yaw_rad: Yaw = 0.0


class LimitsConfig(ConfigModel):
    pinch_speed_m_s: Annotated[float, require_range(0.01, 1, "metres a second")] = 0.25
    contact_force_n: Annotated[float, require_range(1, 500, "newtons")] = 50.0


class Cell(ConfigModel):
    format: int = FORMAT
    cameras: CameraPair = CameraPair()
    basket: Basket = Basket()
    tool: Tool = Tool()
    objects: Path | None = None
    obstacles: tuple[Obstacle, ...] = Field(default=(), max_length=100)
    limits: LimitsConfig = LimitsConfig()
    robot: RobotConfig = RobotConfig()

    @field_validator("format")
    @classmethod
    def _validate_format(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"is {version}, and this release reads {FORMAT}: upgrade MIR")
        return version

    def with_cameras(self, cameras: Cameras) -> Cell:
        """Return a copy with the calibration of `cameras`."""
        entries = {
            name: entry.model_copy(update={"calibration": Calibration.from_camera(camera)})
            for (name, entry), camera in zip(self.cameras, cameras, strict=True)
        }
        return self.model_copy(update={"cameras": CameraPair(**entries)})

    def serialize_layout(self) -> str:
        """Return the sections that a recording stores besides its cameras, as JSON."""
        return self.model_dump_json(include=_LAYOUT_SECTIONS)

    def fill_from_layout(self, layout: str) -> Cell:
        """Return a copy whose unset sections come from `layout`. Raise `ValueError` if that is invalid."""
        recorded = Cell.model_validate_json(layout)
        return self.model_copy(
            update={name: getattr(recorded, name) for name in _LAYOUT_SECTIONS - self.model_fields_set}
        )

    def get_calibrated_cameras(self) -> Cameras | None:
        """Return both cameras, or None unless both are calibrated."""
        left, right = self.cameras.front_left.calibration, self.cameras.front_right.calibration
        return (left.get_camera(), right.get_camera()) if left and right else None

    def load_objects(self) -> ObjectSet:
        return load_objects(self.objects) if self.objects else DEFAULT_OBJECTS


def load_cell(path: Path | None, objects: Path | None = None) -> Cell:
    """Read a cell file; None gives the canonical cell. `objects` replaces its objects file."""
    cell = Cell() if path is None else read_yaml(path, Cell)
    return cell.model_copy(update={"objects": objects or cell.objects})


def save_cell(cell: Cell, path: Path) -> Path | None:
    """Write a cell file. If `path` exists, back it up first, and return the backup's path."""
    contents = cell.model_dump(mode="json", exclude_none=True)
    for section, key in ((contents, "objects"), (contents["robot"], "key")):
        if key in section:
            target, directory = Path(section[key]).absolute(), path.parent.absolute()
            section[key] = str(target.relative_to(directory) if target.is_relative_to(directory) else target)
    path.parent.mkdir(parents=True, exist_ok=True)
    backup_path = Path(shutil.copy2(path, make_dated_path(path.parent, path.name))) if path.exists() else None
    write_text_atomic(path, yaml.safe_dump(contents, sort_keys=False, default_flow_style=None, width=110))
    return backup_path
