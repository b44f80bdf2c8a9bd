"""Rendering batches of `scenes` in torch, by marching signed distances along rays.

Unlike MuJoCo's rasterizer it gives soft shadows, ambient occlusion and bevels, and it runs on the
training device, so no image is stored or seen more than a few times.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mir_cell.camera import IMAGE_SIZE_PX
from mir_perception.learning.detector.materials import TEXTURE_PX
from mir_perception.learning.detector.scenes import BACKGROUND_LABEL, MAX_SOLIDS
from mir_perception.learning.detector.solids import KNOT_COUNT

RAYS_PER_SIDE = 3 * IMAGE_SIZE_PX // 2
_HIT_M, _GRAZE_M, _FAR_M = 1.5e-4, 8e-4, 4.0
_STEPS_PER_ROUND, _ROUND_COUNT = 4, 9
_OCCLUSION_RANGE_M = 0.016

type Scenes = dict[str, Tensor]


class RenderedBatch(NamedTuple):
    """For B scenes.

    Attributes:
        images: (B, 3, 128, 128) RGB from 0 to 1.
        labels: (B, R, R) what each ray hit, as in `scenes`.
        amodal_ray_counts: (B, MAX_SOLIDS) rays that meet each solid, whatever is in front of it.
    """

    images: Tensor
    labels: Tensor
    amodal_ray_counts: Tensor


def _compile_on_gpu[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Fuse the kernels on a GPU. On a CPU, compiling takes longer than short runs do."""
    return torch.compile(function, dynamic=True) if torch.cuda.is_available() else function


def _to_local(frames: Tensor, vectors: Tensor, is_point: bool) -> list[Tensor]:
    """Return the x, y and z in a solid's frame. Explicit sums fuse; a matrix product would not."""
    x, y, z = (
        vectors[..., axis] - frames[..., 9 + axis] if is_point else vectors[..., axis] for axis in range(3)
    )
    return [frames[..., row] * x + frames[..., row + 1] * y + frames[..., row + 2] * z for row in (0, 3, 6)]


def _compute_box_distance(first: Tensor, second: Tensor) -> Tensor:
    outside = (first.clamp(min=0) ** 2 + second.clamp(min=0) ** 2).sqrt()
    return outside + torch.maximum(first, second).clamp(max=0)


def _compute_distance(solids: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Return a lower bound of the signed distance to solids, whose rows are those of `Solid.to_row`."""
    half_x, half_y, half_z, rounding, corner, side_count, is_wedge, wall, floor, *profile, bound = (
        solids.unbind(-1)
    )
    level, scale = (z / half_z + 1) * ((KNOT_COUNT - 1) / 2), profile[0]
    for knot in range(KNOT_COUNT - 1):
        scale = scale + (profile[knot + 1] - profile[knot]) * (level - knot).clamp(0, 1)
    half_x, half_y = half_x * scale, half_y * torch.where(is_wedge > 0, 1, scale)
    shorter = torch.minimum(half_x, half_y)
    radius = corner * shorter
    rectangle = _compute_box_distance(x.abs() - half_x + radius, y.abs() - half_y + radius) - radius
    half_sector, u, v = math.pi / side_count.clamp(min=3), x / half_x, y / half_y
    angle = torch.remainder(torch.atan2(v, u), 2 * half_sector) - half_sector
    polygon = ((u * u + v * v).sqrt() * angle.cos() - half_sector.cos()) * shorter
    section = (torch.where(side_count > 0, polygon, rectangle) - rounding) * bound + rounding
    distance = _compute_box_distance(section, z.abs() - half_z) - rounding
    cavity = torch.maximum(section + wall * bound, floor - z - half_z)
    return torch.where(wall > 0, torch.maximum(distance, -cavity), distance)


@_compile_on_gpu
def _find_entries(
    solids: Tensor, frames: Tensor, origins: Tensor, directions: Tensor, margins: Tensor
) -> Tensor:
    """Return (B, rays, solids) distances at which rays enter the inflated bounding boxes, or -1."""
    starts = _to_local(frames[:, None], origins[:, :, None], True)
    slopes = _to_local(frames[:, None], directions[:, :, None], False)
    entry, leave = torch.zeros_like(starts[0]), torch.full_like(starts[0], _FAR_M)
    for axis in range(3):
        half, inverse = (solids[..., axis] + solids[..., 3] + margins)[:, None], 1 / (slopes[axis] + 1e-9)
        entry = torch.maximum(entry, -starts[axis] * inverse - half * inverse.abs())
        leave = torch.minimum(leave, -starts[axis] * inverse + half * inverse.abs())
    return torch.where((entry < leave) & (margins[:, None] >= 0), entry, -1)


@_compile_on_gpu
def _advance(
    solids: Tensor, frames: Tensor, indices: Tensor, origins: Tensor, directions: Tensor, depths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """March a few steps. Returns the new depths, the last distances, and the least distance over depth."""
    solids, frames = solids[indices], frames[indices]
    starts, slopes = _to_local(frames, origins, True), _to_local(frames, directions, False)
    angles = torch.ones_like(depths)
    for _ in range(_STEPS_PER_ROUND):
        distances = _compute_distance(solids, *(starts[axis] + depths * slopes[axis] for axis in range(3)))
        angles = torch.minimum(angles, distances / (depths + 1e-3))
        depths = depths + 0.95 * distances
    return depths, distances, angles


@_compile_on_gpu
def _measure_distance(solids: Tensor, frames: Tensor, indices: Tensor, points: Tensor) -> Tensor:
    return _compute_distance(solids[indices], *_to_local(frames[indices], points, True))


class _Marches(NamedTuple):
    """One entry for each ray and solid whose bounding box it meets. Indices run over the whole batch."""

    ray_indices: Tensor
    solid_indices: Tensor
    depths_m: Tensor
    is_hit: Tensor
    angular_distance_rad: Tensor


def _march(scenes: Scenes, origins: Tensor, directions: Tensor, margin_m: float) -> _Marches:
    is_used = torch.arange(MAX_SOLIDS, device=origins.device) < scenes["solid_count"][:, None]
    margins = torch.where(is_used, margin_m, -1.0)
    entries = _find_entries(scenes["solids"], scenes["frames"], origins, directions, margins).flatten(0, 1)
    rays, columns = (entries >= 0).nonzero(as_tuple=True)
    depths, indices = entries[rays, columns], rays // origins.shape[1] * MAX_SOLIDS + columns
    solids, frames = scenes["solids"].flatten(0, 1), scenes["frames"].flatten(0, 1)
    limits = depths + 2 * (solids[:, :3].norm(dim=1) + solids[:, 3] + margin_m)[indices]
    distances, angles = torch.ones_like(depths), torch.ones_like(depths)
    active = torch.arange(len(rays), device=rays.device)
    for _ in range(_ROUND_COUNT):
        ray_origins, ray_directions = (
            vectors.flatten(0, 1)[rays[active]] for vectors in (origins, directions)
        )
        depth, distance, angle = _advance(
            solids, frames, indices[active], ray_origins, ray_directions, depths[active]
        )
        depths[active], distances[active], angles[active] = depth, distance, angle.minimum(angles[active])
        active = active[(distance > _HIT_M) & (depth < limits[active])]
        if len(active) < 2:
            break
    return _Marches(rays, indices, depths, distances < _GRAZE_M, angles)


def sample_albedo(textures: Tensor, materials: Tensor, uv_m: Tensor) -> Tensor:
    """Return (..., 3) RGB of `materials` (..., 14), as in `Material.to_row`, at coordinates (..., 2)."""
    texels = ((uv_m / materials[..., 12:13] + 0.5) * TEXTURE_PX).long() % TEXTURE_PX
    values = textures[materials[..., 11].long(), texels[..., 1], texels[..., 0]]
    rgb = materials[..., :3]
    for layer in (1, 2):
        weight = values[..., layer, None] * materials[..., 10:11]
        rgb = rgb + weight * (materials[..., 3 * layer : 3 * layer + 3] - rgb)
    return (rgb * (1 + materials[..., 9:10] * values[..., :1])).clamp(0, 1)


def _trace_surface(scenes: Scenes, origins: Tensor, directions: Tensor) -> tuple[Tensor, ...]:
    """Return each ray's depth, normal, material, texture coordinates and gain on the work surface."""
    planes, batch = scenes["planes"], torch.arange(len(origins), device=origins.device)[:, None]
    approach = -directions @ planes[..., :3].mT
    heights = (origins[:, :1] @ planes[..., :3].mT + planes[:, None, :, 3]).clamp(min=1e-3)
    all_depths = torch.where(approach > 0, heights / approach, _FAR_M).clamp(max=_FAR_M)
    depths, nearest = all_depths.min(-1)
    second_depths = all_depths.scatter(-1, nearest[..., None], _FAR_M).amin(-1)
    xy_m = (origins + depths[..., None] * directions)[..., :2]
    outside = (torch.cat([xy_m, -xy_m], -1)[:, :, None] > scenes["region_bounds_m"][:, None]).any(-1)
    regions = outside.sum(-1)
    backdrop_uv_m = 1.5 * (directions @ scenes["base_from_optical"][:, :3, :2])
    uv_m = torch.where(
        outside[..., 1:], backdrop_uv_m, torch.where(nearest[..., None] % 2 > 0, xy_m.flip(-1), xy_m)
    )
    seams = scenes["seam_darkness"][:, None] * (second_depths - depths < 0.0025)
    gains = scenes["plane_gains"][batch, nearest] * (1 - seams)
    return depths, planes[batch, nearest, :3], scenes["region_materials"][batch, regions], uv_m, gains


def _trace_light(scenes: Scenes, points: Tensor, normals: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """Return (B, rays) the fractions of the first light and of ambient light that reach each point."""
    towards_light = scenes["light_directions"][:, :1].expand_as(points).contiguous()
    marches = _march(scenes, points + 0.001 * normals, towards_light, _OCCLUSION_RANGE_M)
    rays, is_other = marches.ray_indices, marches.solid_indices != owners[marches.ray_indices]
    angular_distance_rad = torch.where(is_other, marches.angular_distance_rad * ~marches.is_hit, 1)
    angular_distance_rad = torch.ones_like(owners, dtype=torch.float).scatter_reduce(
        0, rays, angular_distance_rad, "amin"
    )
    lit = (angular_distance_rad.view(len(points), -1) / scenes["penumbra_rad"][:, None]).clamp(0, 1)
    probes = (points + 0.5 * _OCCLUSION_RANGE_M * normals).flatten(0, 1)[rays]
    solids, frames = scenes["solids"].flatten(0, 1), scenes["frames"].flatten(0, 1)
    proximity = 1 - _measure_distance(solids, frames, marches.solid_indices, probes) / _OCCLUSION_RANGE_M
    occlusion = torch.zeros_like(angular_distance_rad).index_add(
        0, rays, proximity.clamp(0, 1) ** 2 * is_other
    )
    return lit, (-0.8 * scenes["occlusion"][:, None] * occlusion.view(len(points), -1)).exp()


@torch.no_grad()
def render_scenes(scenes: Scenes, textures: Tensor) -> RenderedBatch:
    """Render a batch of `sample_scene`'s arrays with the textures of `make_textures`."""
    poses, device = scenes["base_from_optical"], textures.device
    ticks_px = ((torch.arange(RAYS_PER_SIDE, device=device) + 0.5) / RAYS_PER_SIDE - 0.5) * IMAGE_SIZE_PX
    slopes = torch.cartesian_prod(ticks_px, ticks_px).flip(1) / scenes["focal_px"][:, None, None]
    directions = functional.normalize(functional.pad(slopes, (0, 1), value=1), dim=-1) @ poses[:, :3, :3].mT
    origins = poses[:, None, :3, 3].expand_as(directions).contiguous()
    depths, normals, materials, uv_m, gains = _trace_surface(scenes, origins, directions)

    marches = _march(scenes, origins, directions, 0.001)
    rays, indices, hit_depths = (column[marches.is_hit] for column in marches[:3])
    amodal_ray_counts = torch.bincount(indices, minlength=len(poses) * MAX_SOLIDS).view(len(poses), -1)
    depths = depths.flatten().scatter_reduce(0, rays, hit_depths, "amin")
    owners = torch.full_like(depths, -1, dtype=torch.long)
    owners.scatter_reduce_(0, rays, torch.where(hit_depths == depths[rays], indices, -1), "amax")
    points = origins + depths.view(len(poses), -1, 1) * directions

    rays = (owners >= 0).nonzero()[:, 0]
    indices, hits = owners[rays], points.flatten(0, 1)[rays]
    solids, frames = scenes["solids"].flatten(0, 1), scenes["frames"].flatten(0, 1)
    corners = torch.tensor([[1.0, -1, -1], [-1, -1, 1], [-1, 1, -1], [1, 1, 1]], device=device)
    gradients = sum(
        corner * _measure_distance(solids, frames, indices, hits + 3e-4 * corner)[:, None]
        for corner in corners
    )
    normals.view(-1, 3)[rays] = functional.normalize(gradients, dim=-1)  # type: ignore[arg-type]
    x, y, z = _to_local(frames[indices], hits, True)
    uv_m = uv_m.contiguous()
    uv_m.view(-1, 2)[rays] = torch.stack([x + 0.7 * y, z + 0.15 * y], -1)
    materials.view(-1, materials.shape[-1])[rays] = scenes["materials"].flatten(0, 1)[indices]
    gains.view(-1)[rays] = 1
    labels = torch.where(owners >= 0, scenes["labels"].flatten()[owners], BACKGROUND_LABEL)

    gamma, light_rgb = scenes["gamma"][:, None, None], scenes["light_rgb"]
    albedo = (gains[..., None] * sample_albedo(textures, materials, uv_m)) ** gamma
    lit, ambient = _trace_light(scenes, points, normals, owners)
    cosines = (normals @ scenes["light_directions"].mT).clamp(min=0)
    cosines[..., 0] *= lit
    # The surface tints the ambient light on whatever faces sideways or down.
    bounce = scenes["occlusion"][:, None, None] * (0.5 - 0.5 * normals[..., 2:])
    sky = light_rgb[:, 3:] * (1 + bounce * (scenes["region_materials"][:, :1, :3] ** gamma - 1))
    irradiance = cosines @ light_rgb[:, :3] * ambient[..., None].sqrt() + sky * ambient[..., None]
    reflected = directions - 2 * (directions * normals).sum(-1, keepdim=True) * normals
    highlights = (reflected @ scenes["light_directions"].mT).clamp(0, 1) ** scenes["shininess"][:, None, None]
    specular = materials[..., 13:] * ((highlights * (cosines > 0)) @ light_rgb[:, :3] + 0.03)
    rgb = (albedo * irradiance + specular / gamma**2).clamp(1e-5, 1.3) ** (1 / gamma)
    images = rgb.mT.unflatten(-1, (RAYS_PER_SIDE, RAYS_PER_SIDE))
    images = functional.interpolate(images, IMAGE_SIZE_PX, mode="bicubic", antialias=True).clamp(0, 1)
    return RenderedBatch(
        images, labels.view(-1, RAYS_PER_SIDE, RAYS_PER_SIDE).to(torch.uint8), amodal_ray_counts
    )
