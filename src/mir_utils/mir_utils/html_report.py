"""Self-contained HTML pages. Templates escape every value, so users' text stays text."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
from PIL import Image

MAX_FRAME_COUNT = 300
"""The frame count up to which a page opens quickly. Subsample with `get_frame_stride`."""
_COLUMN_COUNT = 10


def get_frame_stride(count: int) -> int:
    return max(-(-count // MAX_FRAME_COUNT), 1)


@dataclass(frozen=True)
class Filmstrip:
    """Stereo pairs as one JPEG, in rows of `columns`, for the `video` macro of `parts.html`."""

    uri: str
    columns: int
    rows: int
    time_s: list[float]

    @classmethod
    def from_pairs(cls, time_s: Sequence[float], pairs: Sequence[np.ndarray]) -> Filmstrip:
        """Return the filmstrip of `pairs`, each (2, H, W, 3) uint8 RGB."""
        rows = -(-len(pairs) // _COLUMN_COUNT)
        sheet = np.zeros((rows * _COLUMN_COUNT, *pairs[0].shape), np.uint8)
        sheet[: len(pairs)] = pairs
        sheet = sheet.reshape(rows, 2 * _COLUMN_COUNT, *sheet.shape[2:]).swapaxes(1, 2)
        uri = encode_image_uri(sheet.reshape(rows * sheet.shape[1], -1, 3))
        return cls(uri, _COLUMN_COUNT, rows, [round(float(time), 3) for time in time_s])


def format_css_colour(rgb: Sequence[float] | np.ndarray) -> str:
    """Return `rgb` (0 to 255) as a CSS colour, with its lightness limited to show on a light or dark page."""
    red, green, blue = (round(level) for level in rgb)
    return f"oklch(from rgb({red} {green} {blue}) clamp(0.42, l, 0.78) c h)"


def encode_image_uri(image: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def render_page(package: str, template: str, **values: Any) -> str:
    """Render a template from `package`'s `templates/`. It may extend `base.html` and import `parts.html`."""
    return _get_environment(package).get_template(template).render(values)


@cache
def _get_environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["points"] = lambda xy: " ".join(f"{x:.1f},{y:.1f}" for x, y in xy)
    return environment
