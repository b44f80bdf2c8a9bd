"""Ground truth for rendered scenes, and random queries with the instances that answer them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from mir_cell.camera import IMAGE_SIZE_PX
from mir_perception.detectors import queries as layout
from mir_perception.learning.detector.materials import NAMED_HSV
from mir_perception.learning.detector.raymarch import RAYS_PER_SIDE, RenderedBatch, Scenes, sample_albedo
from mir_perception.learning.detector.scenes import BACKGROUND_LABEL, MANIPULATOR_LABEL, MAX_OBJECTS
from mir_perception.tracking.yaw_descriptor import HEADING_DIRECTIONS, HEADING_WAVES, ORDERS

MIN_VISIBLE_PX = 4.0
_DESCRIBED_COUNT = 5

type Samples = dict[str, Tensor]


def compute_labels(scenes: Scenes, rendering: RenderedBatch, textures: Tensor) -> Samples:
    """Return images with their labels. Instances are the `MAX_OBJECTS` objects, then the pinch point."""
    poses, device = scenes["base_from_optical"], textures.device
    focal_px = scenes["focal_px"][:, None, None]

    def project(points_m: Tensor) -> tuple[Tensor, Tensor]:
        optical = (points_m - poses[:, None, :3, 3]) @ poses[:, :3, :3]
        scales = focal_px / optical[..., 2:].clamp(min=0.05)
        return optical[..., :2] * scales + (IMAGE_SIZE_PX - 1) / 2, scales

    centres_px, scales = project(torch.cat([scenes["centres_m"], scenes["pinch_m"][:, None]], 1))
    points_m = scenes["points_m"]
    points_px = project(points_m.flatten(1, 2))[0].unflatten(1, points_m.shape[1:3])
    rounding_m = scenes["solids"][:, :MAX_OBJECTS, 3:4]
    directions = torch.as_tensor(layout.CONTOUR_DIRECTIONS, device=device)
    supports_px = (points_px @ directions.T).amax(2) + rounding_m * scales[:, :MAX_OBJECTS]

    offsets_m = (points_m - scenes["centres_m"][:, :, None])[..., :2]
    reach_m = (offsets_m @ torch.as_tensor(HEADING_DIRECTIONS, device=device).float()).amax(2) + rounding_m
    waves = torch.as_tensor(HEADING_WAVES, dtype=torch.complex64, device=device)
    rightward = torch.linalg.cross(poses[:, None, :3, 1], scenes["centres_m"] - poses[:, None, :3, 3])
    phases = torch.atan2(rightward[..., 1:2], rightward[..., :1]) * torch.as_tensor(ORDERS, device=device)
    yaw_descriptors = (reach_m / reach_m.sum(-1, keepdim=True)).to(waves) @ waves * (-1j * phases).exp()

    ray_labels = rendering.labels.flatten(1).long()
    ray_counts = torch.zeros(len(poses), BACKGROUND_LABEL + 1, device=device)
    ray_counts = ray_counts.scatter_add(1, ray_labels, torch.ones_like(ray_labels).float())[:, :-1]
    visible_fractions = ray_counts[:, :MAX_OBJECTS] / rendering.amodal_ray_counts[:, :MAX_OBJECTS].clamp(
        min=1
    )
    is_framed = ((centres_px - IMAGE_SIZE_PX / 2).abs() < IMAGE_SIZE_PX / 2 + 6).all(-1)

    materials = scenes["materials"][:, :MAX_OBJECTS, None].expand(-1, -1, layout.PALETTE_SIZE, -1)
    uv_m = (2 * torch.rand(*materials.shape[:3], 2, device=device) - 1) * scenes["solids"][
        :, :MAX_OBJECTS, None, 0:3:2
    ]
    return {
        "images": (255 * rendering.images).round().to(torch.uint8),
        "pixel_labels": functional.interpolate(
            rendering.labels[:, None], IMAGE_SIZE_PX, mode="nearest-exact"
        )[:, 0],
        "centres_px": centres_px,
        "supports_px": _pad_manipulator(supports_px),
        "yaw_descriptors": _pad_manipulator(torch.view_as_real(yaw_descriptors).flatten(2)),
        "is_visible": is_framed & (ray_counts * (IMAGE_SIZE_PX / RAYS_PER_SIDE) ** 2 >= MIN_VISIBLE_PX),
        "visible_fractions": functional.pad(visible_fractions, (0, 1)),
        "palettes": sample_albedo(textures, materials, uv_m),
        "object_counts": (scenes["labels"][:, :MAX_OBJECTS] == torch.arange(MAX_OBJECTS, device=device)).sum(
            1
        ),
        **{name: scenes[name] for name in ("shapes", "appearance_indices", "held", "opening_m", "pixel_m")},
    }


def sample_queries(samples: Samples, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return queries (B, Q, QUERY_SIZE), and (B, Q, instances) whether each instance answers each.

    The queries are descriptions of objects, as imprecise as users' are; one of an absent object; a bare
    colour name; the wildcard; and the manipulator. `images` (B, 3, H, W) are those after augmentation.
    """
    batch_size, device = len(images), images.device
    batch = torch.arange(batch_size, device=device)[:, None]

    def sample_uniform(*trailing: int) -> Tensor:
        return torch.rand(batch_size, _DESCRIBED_COUNT, *trailing, device=device)

    def sample_normal(*trailing: int) -> Tensor:
        return torch.randn(batch_size, _DESCRIBED_COUNT, *trailing, device=device)

    counts = samples["object_counts"][:, None]
    indices = (counts - 1 - torch.arange(_DESCRIBED_COUNT, device=device)) % counts  # The held one is last.
    indices[:, -1:] = (sample_uniform()[:, :1] * counts).long()
    palettes, shapes = samples["palettes"][batch, indices], samples["shapes"][batch, indices]
    means = palettes.mean(2, keepdim=True)
    palettes = torch.where(sample_uniform(1, 1) < 0.3, palettes.median(2, keepdim=True).values, palettes)
    # Some users read the colour off an image.
    observed = _measure_colours(samples, images)[batch, indices][:, :, None]
    palettes = palettes + (3 * sample_uniform(1, 1) - 1.6).clamp(0, 1) * (observed - means)
    noise = 0.2 + 1.3 * sample_uniform(1, 1) ** 2
    gains = (noise * (0.07 * sample_normal(1, 3) + 0.17 * sample_normal(1, 1))).exp()
    palettes = palettes * gains + 0.025 * noise * sample_normal(1, 3)

    in_class = _classify_colours(samples["palettes"])
    named_rgb = torch.tensor(list(layout.NAMED_RGB.values()), device=device)
    has_class, classes = in_class[batch, indices].float().max(-1)
    is_named = (has_class > 0) & (sample_uniform() < 0.45)
    palettes = torch.where(is_named[..., None, None], named_rgb[classes][:, :, None], palettes)

    has_shape = sample_uniform() < 0.85
    has_scale = has_shape & (sample_uniform() < 0.85)
    is_wrong = sample_uniform() < torch.where(has_scale, 0.06, 0.4)
    shapes = torch.where((is_wrong & (sample_uniform() < 0.4))[..., None], shapes.roll(2, 0), shapes)
    size_noise = torch.where(is_wrong, 0.3, 0.1 * sample_uniform() ** 2)[..., None]
    edges_m = (shapes[..., :3] * (size_noise * sample_normal(3)).exp()).sort(-1).values
    shapes = torch.cat([edges_m, shapes[..., 3:]], -1)

    # The last description is changed into that of an object which is not there.
    draw = sample_uniform()[:, 0]
    shifted = palettes[:, -1] + 0.3 * functional.normalize(sample_normal(1, 3)[:, 0], dim=-1)
    palettes[:, -1] = torch.where((draw < 0.5)[:, None, None], palettes[:, 0].roll(1, 0), shifted)
    is_named[:, -1] = (draw < 0.5) & is_named[:, 0].roll(1, 0)
    shapes[:, -1] = torch.where((draw < 0.25)[:, None], shapes[:, 0].roll(1, 0), shapes[:, -1])

    queries = torch.zeros(batch_size, _DESCRIBED_COUNT + 3, layout.QUERY_SIZE, device=device)
    described = queries[:, :_DESCRIBED_COUNT]
    described[..., layout.PALETTE] = palettes.clamp(0, 1).flatten(2)
    described[..., layout.LOG_ASPECT] = (shapes[..., :2] / shapes[..., 2:3]).log() * has_shape[..., None]
    described[..., layout.FILL_RATIO] = (shapes[..., 3] + 0.03 * sample_normal()) * has_shape
    described[..., layout.IS_BOX] = shapes[..., 4] * has_shape
    lengths = shapes[..., 2] / samples["pixel_m"][:, None] / layout.UNIT_LENGTH_PX
    described[..., layout.LOG_LENGTH] = (lengths.log() + 0.04 * sample_normal()) * has_scale
    described[..., layout.HAS_SCALE], described[..., layout.HAS_SHAPE] = has_scale, has_shape
    described[..., layout.IS_COLOUR_NAME] = is_named
    bare_classes = torch.randint(len(named_rgb), (batch_size,), device=device)
    queries[:, -3, layout.PALETTE] = named_rgb[bare_classes].repeat(1, layout.PALETTE_SIZE)
    queries[:, -3, layout.IS_COLOUR_NAME] = queries[:, -2, layout.IS_WILDCARD] = 1
    queries[:, -1, layout.IS_MANIPULATOR] = 1

    appearances = samples["appearance_indices"]
    answers = torch.zeros(*queries.shape[:2], MAX_OBJECTS + 1, dtype=torch.bool, device=device)
    answers[:, : _DESCRIBED_COUNT - 1, :-1] = (
        appearances[batch, indices[:, :-1], None] == appearances[:, None]
    )
    is_unspecific = is_named[:, -1] & ~has_shape[:, -1]
    answers[:, -4, :-1] = is_unspecific[:, None] & in_class[batch[:, 0], :, classes[:, 0].roll(1, 0)]
    answers[:, -3, :-1] = in_class[batch[:, 0], :, bare_classes]
    answers[:, -2, :-1] = answers[:, -1, MANIPULATOR_LABEL] = True
    return queries, answers & samples["is_visible"][:, None]


def _pad_manipulator(values: Tensor) -> Tensor:
    return functional.pad(values, (0, 0, 0, 1))


def _measure_colours(samples: Samples, images: Tensor) -> Tensor:
    """Return (B, MAX_OBJECTS, 3) each object's mean colour in the image, or its own if it is hidden."""
    labels = samples["pixel_labels"][:, ::2, ::2].flatten(1)
    masks = (labels[:, None] == torch.arange(MAX_OBJECTS, device=images.device)[:, None]).float()
    sums = masks @ images[:, :, ::2, ::2].flatten(2).mT + samples["palettes"].mean(2)
    return sums / (masks.sum(-1, keepdim=True) + 1)


def _classify_colours(palettes: Tensor) -> Tensor:
    """Return (..., 3) whether palettes (..., PALETTE_SIZE, 3) would be called red, green and blue."""
    rgb = palettes.median(-2).values
    value, channel = rgb.max(-1)
    chroma = (value - rgb.amin(-1)).clamp(min=1e-6)
    lead = (rgb.roll(-1, -1) - rgb.roll(-2, -1)).gather(-1, channel[..., None])[..., 0]
    hsv = torch.stack([60 * (2 * channel + lead / chroma), chroma / value.clamp(min=1e-6), value], -1)
    low, high = torch.as_tensor(NAMED_HSV, device=rgb.device).float().unbind(1)
    return ((hsv[..., None, :] >= low - 1e-3) & (hsv[..., None, :] <= high + 1e-3)).all(-1)
