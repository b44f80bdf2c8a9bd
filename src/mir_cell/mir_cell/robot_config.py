"""The cell file's `robot` section: the driver's address, and the limits that it enforces."""

from __future__ import annotations

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from mir_utils.yaml_file import ConfigModel

_DEFAULT_WORKSPACE_OFFSETS_M = np.array([[-0.35, -0.45, -0.01], [0.35, 0.45, 0.6]])


class Workspace(ConfigModel):
    """Opposite corners of a box in `base`."""

    low_m: tuple[float, float, float]
    high_m: tuple[float, float, float]

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if not np.less(self.low_m, self.high_m).all():
            raise ValueError(f"low_m {self.low_m} must be below high_m {self.high_m} on every axis")
        return self


class Post(ConfigModel):
    """An upright pole that stands on the table."""

    position_m: tuple[float, float]
    top_m: float
    radius_m: PositiveFloat = 0.03


class RobotConfig(ConfigModel):
    """The real arm and its surroundings.

    Attributes:
        calibrated: whether the file describes a measured cell. The real arm moves only if it does.
        key: the file that `mir-sawyer --new-key` writes; a driver on another machine requires it.
        table_height_m: in `base`; by default, that of the basket's floor.
        posts: by default, one under each camera.
    """

    calibrated: bool = False
    address: str = Field(default="127.0.0.1:5591", pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*:[0-9]{1,5}$")
    key: Path | None = None
    grip_force_n: float = Field(default=40.0, ge=20, le=235)
    workspace: Workspace | None = None
    table_height_m: float | None = None
    posts: tuple[Post, ...] | None = None

    def get_workspace_m(self, basket_m: tuple[float, float, float]) -> np.ndarray:
        """Return the corners (2, 3) of the pinch point's bounding box; by default, one around the basket."""
        if self.workspace:
            return np.array([self.workspace.low_m, self.workspace.high_m])
        return np.add(basket_m, _DEFAULT_WORKSPACE_OFFSETS_M)
