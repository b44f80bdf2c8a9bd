import re

import numpy as np
import pytest
import yaml
from boards import CalibrationFixture
from fake_cell.rig import Rig
from PIL import Image

from mir_cell.arm import ArmState
from mir_cell.cell import Cell, load_cell
from mir_hardware.calibration.board import WIDTH_M
from mir_hardware.calibration.calibrate import calibrate_cameras, calibrate_cell
from mir_hardware.calibration.touch_dialog import collect_probe_points
from mir_hardware.calibration.touch_probe import (
    BOARD_TOUCHES,
    ProbePoints,
    fit_basket,
    fit_board,
    fit_tool_yaw_rad,
)
from mir_utils.default_paths import get_saved_cell_path
from mir_utils.errors import InputError
from mir_utils.yaml_file import read_yaml


@pytest.fixture(scope="module")
def fixture():
    return CalibrationFixture(seed=0)


@pytest.fixture(scope="module")
def bag(fixture, tmp_path_factory):
    return fixture.record_bag(tmp_path_factory.mktemp("board") / "bag")


@pytest.fixture(scope="module")
def intrinsics(fixture, bag):
    return calibrate_cameras(bag, Cell(), fixture.scale)


class ScriptedOperator:
    """Follows the prompts of `collect_probe_points` with the given probe points."""

    def __init__(self, probe_points, answer=""):
        self.prompts, self._answer, self._joints_rad, self._opening_m = [], answer, np.zeros(7), 0.04
        self.touches = {
            "open fingertips": list(probe_points.edges),
            "misses its corner": [],
            "closed fingertips": list(probe_points.board),
            "floor": list(probe_points.floor),
        }

    def collect(self, fixture, intrinsics):
        positions_m = np.array([calibration.camera.position_m for calibration in intrinsics])
        return collect_probe_points(
            Cell(), fixture.scale, positions_m, self._get_state, self._prompt, self._move_fingers
        )

    def _get_state(self):
        return ArmState(self._joints_rad, self._opening_m, False)

    def _move_fingers(self, opening_m):
        self._opening_m = opening_m

    def _prompt(self, message):
        self.prompts.append(message)
        if phrase := next((phrase for phrase in self.touches if phrase in message), None):
            assert (self._opening_m > 0.08) == (phrase == "open fingertips")
            self._joints_rad = np.array(self.touches[phrase].pop(0))
        return self._answer


def test_calibrate_command_recovers_cameras_basket_and_tool(fixture, bag, tmp_path, mir):
    touches_path = tmp_path / "touches.yaml"
    touches_path.write_text(yaml.safe_dump(fixture.create_probe_points().model_dump(mode="json")))
    get_saved_cell_path().parent.mkdir()
    get_saved_cell_path().write_text("limits: {pinch_speed_m_s: 0.1}\ntool: {yaw_rad: -1.0}")
    width_mm = 1000 * fixture.scale * WIDTH_M
    assert "error 0.0" in mir("calibrate", bag, "--width", width_mm, "--touches", touches_path)

    cell, expected = load_cell(get_saved_cell_path()), fixture.cell
    error_m, error_deg = fixture.compute_camera_errors(cell)
    assert error_m < 0.001 and error_deg < 0.2
    assert cell.tool.pinch_offset_m == pytest.approx(expected.tool.pinch_offset_m, abs=0.001)
    assert cell.tool.yaw_rad == pytest.approx(expected.tool.yaw_rad, abs=0.005)
    for key in ("position_m", "floor_m", "yaw_rad"):
        assert getattr(cell.basket, key) == pytest.approx(getattr(expected.basket, key), abs=0.002)
    assert cell.robot.calibrated and cell.limits.pinch_speed_m_s == 0.1
    assert len(list(get_saved_cell_path().parent.iterdir())) == 2


def test_six_touches_without_edges_keep_the_tool_yaw(fixture, intrinsics):
    probe_points = fixture.create_probe_points(count=6).model_copy(update={"edges": None})
    calibration = calibrate_cell(Cell(tool={"yaw_rad": 0.3}), intrinsics, probe_points, fixture.scale)
    assert fixture.compute_camera_errors(calibration.cell)[0] < 0.001
    assert calibration.cell.tool.yaw_rad == 0.3 and "not measured" in calibration.format_summary()


@pytest.mark.parametrize("trial_count", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_camera_error_is_under_target_with_noisy_touches(fixture, intrinsics, trial_count):
    fixture.rng, results = np.random.default_rng(1), []
    for _ in range(trial_count):
        operator = ScriptedOperator(fixture.create_probe_points(noise_m=0.0005, count=len(BOARD_TOUCHES)))
        probe_points = operator.collect(fixture, intrinsics)
        cell = calibrate_cell(Cell(), intrinsics, probe_points, fixture.scale).cell
        yaw_error_deg = np.degrees(abs(cell.tool.yaw_rad - fixture.cell.tool.yaw_rad))
        results.append(
            (1000 * fixture.compute_camera_errors(cell)[0], yaw_error_deg, len(probe_points.board))
        )
    print("Median, 95th percentile and maximum of camera error (mm), yaw error (degrees) and touch count:")
    print(np.percentile(results, [50, 95, 100], axis=0).round(2))
    errors_mm, yaw_errors_deg, _ = np.transpose(results)
    assert errors_mm.max() < 1.5 and yaw_errors_deg.max() < 1.5


@pytest.mark.parametrize(("noise_m", "answer"), [(0.0001, ""), (0.0005, "n")])
def test_dialog_ends_early_when_accurate_or_declined(fixture, intrinsics, noise_m, answer):
    operator = ScriptedOperator(fixture.create_probe_points(noise_m), answer)
    assert len(operator.collect(fixture, intrinsics).board) == 12


def test_calibrate_command_collects_and_saves_touches_through_the_driver(
    fixture, intrinsics, monkeypatch, mir
):
    probe_points = fixture.create_probe_points()
    remaining_rad = [*probe_points.edges, *probe_points.board, *probe_points.floor]

    def guide_arm(message):
        if "ouch corner" in message or "fingertips" in message:
            joints_rad = np.array(remaining_rad.pop(0))
            monkeypatch.setattr(rig.controller, "measure_joints_rad", lambda: joints_rad)
        rig.wait(0.02)
        return "y"

    monkeypatch.setattr("mir_hardware.calibration.calibrate.calibrate_cameras", lambda *_: intrinsics)
    monkeypatch.setattr("mir_hardware.driver_client.SawyerArm", lambda *_, **__: rig.connect_client())
    for module in ("mir_cli.confirmation", "mir_cli.commands.calibrate"):
        monkeypatch.setattr(f"{module}.prompt_operator", guide_arm)
    with Rig() as rig:
        mir("calibrate", "bag", "--width", 1000 * fixture.scale * WIDTH_M)
    assert rig.controller.command_count == 0 and rig.fingers.opening_m < 0.003
    assert fixture.compute_camera_errors(load_cell(get_saved_cell_path()))[0] < 0.001
    (touches_path,) = get_saved_cell_path().parent.glob("*touches*")
    assert read_yaml(touches_path, ProbePoints) == probe_points


def test_dialog_repeats_a_misplaced_touch(fixture, intrinsics):
    probe_points = fixture.create_probe_points()
    operator = ScriptedOperator(probe_points)
    operator.touches["closed fingertips"][6] = np.add(probe_points.board[6], 0.015 * np.eye(7)[0])
    operator.touches["misses its corner"].append(probe_points.board[6])
    assert operator.collect(fixture, intrinsics) == probe_points
    assert sum("Board touch 7 misses" in prompt for prompt in operator.prompts) == 1


@pytest.mark.parametrize(
    ("view_count", "tilt_rad", "cause"),
    [
        (6, 0.45, "distinct poses"),
        pytest.param(24, 0.0, "too similar|distinct poses", marks=pytest.mark.slow),
    ],
)
def test_degenerate_views_are_refused(fixture, tmp_path, view_count, tilt_rad, cause):
    with pytest.raises(InputError, match=cause):
        calibrate_cameras(fixture.record_bag(tmp_path / "bag", view_count, tilt_rad), Cell(), fixture.scale)


def test_board_moving_in_final_frames_is_refused(fixture, tmp_path):
    poses = [fixture.final_pose + np.outer([0.004 * index, 0, 0, 0], np.eye(4)[3]) for index in range(4)]
    with pytest.raises(InputError, match="still moving"):
        calibrate_cameras(fixture.record_bag(tmp_path / "bag", 0, final_poses=poses), Cell(), fixture.scale)


def test_inconsistent_touches_are_refused(fixture):
    valid = fixture.create_probe_points(count=6)
    for joints_rad, scale, cause in [
        (valid.board, 1.0, "220 mm wide, not 224"),
        (fixture.create_probe_points(tilt_rad=0.05).board, fixture.scale, "tilt varies by 6°"),
        ([valid.board[index] for index in (0, 3, 2, 1, 4, 5)], fixture.scale, "misses its corner"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit_board(joints_rad, Cell(), scale)
    board = fit_board(valid.board, Cell(), fixture.scale)
    with pytest.raises(InputError, match="level rectangle"):
        fit_basket((*valid.floor[:3], valid.board[0]), Cell(), board)
    with pytest.raises(InputError, match="90° apart"):
        fit_tool_yaw_rad(valid.edges[:1] * 2, Cell(), board)


def test_board_pdf_has_true_page_size(tmp_path, mir):
    mir("calibrate", "--board", tmp_path / "board.pdf")
    size_pt = re.search(rb"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", (tmp_path / "board.pdf").read_bytes()).groups()
    assert [float(side) / 72 * 25.4 for side in size_pt] == pytest.approx([279, 210], abs=0.1)


def test_pictures_option_writes_small_distinct_panels_and_overwrites_nothing(tmp_path, mir):
    paths = mir("calibrate", "--pictures", tmp_path / "guide").split()
    assert len(paths) == 3 and sum(path.stat().st_size for path in (tmp_path / "guide").iterdir()) < 150_000
    panels = np.asarray(Image.open(paths[2]).convert("L"), float).reshape(3, 304, 3, 404).swapaxes(1, 2)
    assert abs(np.diff(panels.reshape(9, -1), axis=0)).mean(1).min() > 2
    assert "exists" in mir("calibrate", "--pictures", tmp_path / "guide", status=2)
