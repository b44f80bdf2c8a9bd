import os
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from boards import CalibrationFixture
from scipy.spatial.transform import Rotation

from mir_cell.camera import make_pose_matrix
from mir_cell.cell import Cell
from mir_hardware.aiming import estimate_crop, render_aiming_panel
from mir_hardware.image_server import ImageServer

PREPARE_SCRIPT = Path(__file__).parents[2] / "config/cameras/prepare_usb_cam.sh"


@pytest.fixture(scope="module")
def fixture():
    return CalibrationFixture(seed=0)


def test_crop_from_board_matches_crop_from_calibration(fixture):
    image = fixture.render_image(0, fixture.final_pose)
    from_board = estimate_crop(image, fixture.cell, 0)
    from_file = estimate_crop(np.zeros_like(image), fixture.cell.with_cameras(fixture.cameras), 0)
    assert (from_board.source, from_file.source) == ("board", "cell file")
    assert np.linalg.norm(from_board.contour_px - from_file.contour_px, axis=1).mean() < 20
    assert from_board.distance_m == pytest.approx(from_file.distance_m, rel=0.1)


def test_coverage_falls_when_camera_is_tilted_away(fixture):
    camera = fixture.cameras[0]
    before = estimate_crop(fixture.render_image(0, fixture.final_pose), fixture.cell, 0)
    tilt = make_pose_matrix(Rotation.from_euler("x", 0.13).as_matrix(), np.zeros(3))
    fixture.cameras[0] = replace(camera, base_from_optical=camera.base_from_optical @ tilt)
    after = estimate_crop(fixture.render_image(0, fixture.final_pose), fixture.cell, 0)
    fixture.cameras[0] = camera
    assert after.coverage < 0.9 < before.coverage


@pytest.mark.parametrize("shape", [(480, 640, 3), (1080, 1920, 3), (128, 128, 3)])
def test_panel_shows_frame_without_board_or_calibration(shape):
    panel = render_aiming_panel(np.full(shape, 200, np.uint8), Cell(), 1)
    assert panel.shape == (412, 896, 3) and panel[100, 100, 0] == 200 and not panel[100:, 512:].any()


def test_image_server_streams_to_a_browser_on_its_own_path_only(_browser):
    with closing(ImageServer()) as server, closing(_browser.new_page()) as page:
        assert page.request.get(server.url + "x").status == 404
        page.set_content(f'<img src="{server.url}">', wait_until="commit")
        for width in (40, 60):
            for _ in range(100):
                server.publish(np.zeros((30, width, 3), np.uint8))
                page.wait_for_timeout(50)
                if page.evaluate("document.images[0]?.naturalWidth") == width:
                    break
            else:
                pytest.fail(f"The browser never showed the image of width {width}.")


def test_prepare_usb_cam_sets_existing_controls_and_resolves_link(tmp_path):
    fake_tool = tmp_path / "v4l2-ctl"
    fake_tool.write_text(
        '#!/bin/sh\n[ "$3" = --list-ctrls ] && echo "   white_balance_automatic 0x0098090c (bool)" '
        f'|| echo "$@" >> {tmp_path}/calls\n'
    )
    fake_tool.chmod(0o755)
    (device := tmp_path.resolve() / "video4").touch()
    (tmp_path / "by-path").symlink_to(device)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output([PREPARE_SCRIPT, tmp_path / "by-path"], env=environment, text=True) == str(
        device
    )
    assert (tmp_path / "calls").read_text() == f"--device {device} --set-ctrl white_balance_automatic=0\n"
