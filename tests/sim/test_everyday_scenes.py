"""Rendering any objects, and the demonstrations of everyday tasks."""

from dataclasses import replace

import numpy as np
import pytest

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.scene import Scene
from mir_cell.shape import Shape
from mir_cell.visual_mesh import VisualMesh
from mir_perception.imaging.rectification import resize_camera
from mir_perception.tracking.support_relations import find_stacks, find_support
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.rendering.scene_renderer import Appearance, SceneRenderer
from mir_sim_bridge.synthetic.animation import animate_steps
from mir_sim_bridge.synthetic.demonstrator import simulate_behaviour
from mir_sim_bridge.synthetic.everyday_objects import BLOCK_COLOURS, create_block
from mir_sim_bridge.synthetic.everyday_tasks import TASKS, create_task
from mir_utils.errors import InputError

CENTRE_M = np.array([0.6, 0, 0.1])
EXPECTED_STACKS = {
    "sequence": {(0, 2), (2, 3)},
    "bridge": {(0, 1), (0, 2)},
    "stand": set(),
    "lay": set(),
    "turn": set(),
}


def render_pixel(scene_object, offset_m, size_px=128):
    camera = resize_camera(CANONICAL_CAMERAS[0], (size_px, size_px))
    with SceneRenderer(Cell(), ObjectSet([scene_object])) as renderer:
        renderer.set_appearance(
            Appearance(np.ones((3, 4)), robot_visible=False, ambient=1, light_rgb=np.zeros((2, 3)))
        )
        renderer.set_state(make_qpos(NEUTRAL_RAD, 0.08, np.r_[CENTRE_M, 1, 0, 0, 0]))
        column, row = camera.project(CENTRE_M + offset_m).round().astype(int)
        return renderer.render_rgb(camera)[row, column]


@pytest.mark.parametrize("size_px", [128, 400])
def test_renderer_keeps_a_listed_colour_at_any_image_size(size_px):
    can = SceneObject("red", Shape.cylinder((0.04, 0.08)), (200, 120, 30))
    assert render_pixel(can, (0, 0, 0), size_px) == pytest.approx((200, 120, 30), abs=3)


def test_renderer_draws_a_texture_upright_and_vertex_colours():
    shape = Shape.box((0.02, 0.02, 0.08))
    mesh = VisualMesh(shape.vertices_m, shape.triangles)
    texture = np.repeat(np.array([[[250, 0, 0]], [[0, 0, 250]]], np.uint8), 32, axis=0).repeat(4, axis=1)
    textured = SceneObject(
        "bar", shape, visual=replace(mesh, uv=shape.vertices_m[:, 1:] / 0.09 + 0.5, texture=texture)
    )
    assert render_pixel(textured, (0, 0, 0.025)) == pytest.approx((250, 0, 0), abs=20)
    assert render_pixel(textured, (0, 0, -0.025)) == pytest.approx((0, 0, 250), abs=20)
    painted = SceneObject("bar", shape, visual=replace(mesh, vertex_rgb=np.tile([20.0, 160, 90], (8, 1))))
    assert render_pixel(painted, (0, 0, 0)) == pytest.approx((20, 160, 90), abs=3)


@pytest.mark.parametrize("task", TASKS)
def test_task_starts_apart_and_ends_at_rest_on_the_expected_supports(task):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        script = create_task(task, Cell(), rng)
        poses, basket = animate_steps(script.start, script.steps, rng).poses, script.cell.basket
        end = Scene(script.start.objects, poses[-1])
        assert find_stacks(script.start, basket) == set()
        assert find_stacks(end, basket) == EXPECTED_STACKS.get(task, {(0, 1)})
        assert all(abs(find_support(end, index, basket).gap_m) < 0.003 for index in range(len(end.objects)))
        assert abs(np.diff(poses[..., :3], axis=0)).max() < 0.04


@pytest.mark.parametrize(("object_count", "behaviour"), [(1, "putback"), (2, "stack"), (8, "stack")])
def test_demonstrator_handles_one_to_eight_objects(object_count, behaviour):
    objects = ObjectSet(create_block(colour, (0.03,) * 3) for colour in list(BLOCK_COLOURS)[:object_count])
    rng = np.random.default_rng(0)
    for _ in range(10):
        if (episode := simulate_behaviour(behaviour, Cell(), objects, rng)).max_error_m < 0.012:
            break
    assert (np.ptp(episode.poses[..., 2], axis=0) > 0.03).sum() == 1
    assert len(find_stacks(Scene(objects, episode.poses[-1]), Cell().basket)) == (behaviour == "stack")


def test_demonstrator_refuses_a_tower_of_two_objects():
    objects = ObjectSet(create_block(colour, (0.03,) * 3) for colour in ("pink", "teal"))
    with pytest.raises(InputError, match="needs 3 objects"):
        simulate_behaviour("tower", Cell(), objects, np.random.default_rng(0))
