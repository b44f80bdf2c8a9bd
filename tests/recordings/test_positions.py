"""A lab's bag, in any variant, gives the positions of a clean one."""

import cv2
import numpy as np
import pytest
from lab_bags import make_camera_records, with_intrinsics, write_bag

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_demo_capture.demonstration import open_demonstration
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.synthetic.demonstration_renderer import Conditions, render_demonstration

EVEN_FRAMES = np.arange(0, 120, 2)
VARIANTS = {
    "yuv": {"encoding": "yuv422"},
    "bayer": {"encoding": "bayer_grbg8", "padding": 4},
    "jpeg": {"encoding": "jpeg"},
    "large, distorted bayer": {
        "encoding": "bayer_rggb8",
        "size_px": (640, 400),
        "distortion": (-0.3, 0.1, 0, 0, 0),
    },
    "5 Hz": {"frames": (EVEN_FRAMES[::2], EVEN_FRAMES[::2])},
    "dropped frames": {"frames": (EVEN_FRAMES[EVEN_FRAMES % 7 > 0], EVEN_FRAMES[EVEN_FRAMES % 5 > 0])},
    "free-running": {"frames": (EVEN_FRAMES, EVEN_FRAMES + 1)},
}


@pytest.fixture(scope="module")
def positions(encoder, tmp_path_factory):
    demonstration = render_demonstration("stack", "hand", 2, Cell(), DEFAULT_OBJECTS, Conditions(stride=1))

    def make_records(side, frames, size_px=None, distortion=(), **options):
        view = demonstration.cameras[side]
        camera = with_intrinsics(view, *size_px, distortion) if size_px else view
        pixels = np.dstack(np.meshgrid(range(camera.width), range(camera.height))).astype(np.float32)
        ideal = cv2.undistortPoints(
            pixels.reshape(-1, 1, 2), camera.intrinsics, np.array(distortion), P=view.intrinsics
        )

        def draw_image(_, time_s):
            image = demonstration.pairs[min(round(time_s / 0.05), len(demonstration.pairs) - 1)].images[side]
            return cv2.remap(
                image, ideal.reshape(pixels.shape), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            )

        return make_camera_records(side, 0.05 * frames, camera, draw_image=draw_image, **options)

    def encode(frames=(EVEN_FRAMES, EVEN_FRAMES), **options):
        path = write_bag(
            tmp_path_factory.mktemp("variant") / "bag",
            make_records(0, frames[0], **options) + make_records(1, frames[1], **options),
        )
        bag = open_demonstration(path, Cell())
        observation = observe_objects(bag.pairs(), bag.cameras, DEFAULT_OBJECTS, Cell().basket, encoder)
        return np.round(bag.start_ns % 10**9 / 1e8 + observation.time_s / 0.1).astype(
            int
        ), observation.positions_m

    return encode, encode()[1]


@pytest.mark.parametrize("variant", VARIANTS)
def test_four_fifths_of_the_positions_are_within_3_mm(positions, variant, record_property):
    encode, clean_m = positions
    frames, measured_m = encode(**VARIANTS[variant])
    fraction = np.mean(np.linalg.norm(measured_m - clean_m[frames], axis=2) < 0.003)
    record_property("fraction", float(fraction))
    assert len(frames) >= 30 and fraction >= 0.8
