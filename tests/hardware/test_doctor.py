from dataclasses import replace

import numpy as np
from fake_cell.rig import Rig

from mir_cell.cell import Cell
from mir_hardware import doctor
from mir_perception.imaging.stereo import StereoPair


def test_diagnose_images_tells_moved_from_swapped_cameras(stack_demonstration, encoder):
    pairs = stack_demonstration.pairs[:4]
    swapped_pairs = [StereoPair(0.05 * index, pair.images[::-1]) for index, pair in enumerate(pairs)]
    left, right = cameras = stack_demonstration.cameras
    raised = replace(left, base_from_optical=left.base_from_optical + np.outer([0, 0, 0.01, 0], np.eye(4)[3]))

    assert doctor.diagnose_images(pairs, swapped_pairs[:1], cameras, Cell(), encoder).ok
    moved = doctor.diagnose_images(pairs, swapped_pairs[:1], (raised, right), Cell(), encoder)
    assert not moved.ok and "mir calibrate" in moved.text
    swapped = doctor.diagnose_images(swapped_pairs, pairs[:1], cameras, Cell(), encoder)
    assert not swapped.ok and "swapped" in swapped.text


def test_check_streams_fails_on_rate_and_encoding_but_not_on_stamps():
    findings = list(
        doctor.check_streams(
            [
                doctor.StreamStatistics("/left", 4.0, 0, [0.02] * 8, "rgb8"),
                doctor.StreamStatistics("/right", 30.0, 0, [0.7] * 60, "mono8"),
            ]
        )
    )
    assert [finding.ok for finding in findings] == [False, True, True, False, True]
    assert "startup_user_set" in findings[3].text and "paired by their arrival" in findings[4].text


def test_check_robot_passes_despite_clock_offset_and_reports_missing_driver():
    with Rig() as rig:
        assert [finding.ok for finding in doctor.check_robot(rig.cell)] == [True] * 3
    (finding,) = doctor.check_robot(rig.cell)
    assert not finding.ok and "Start mir-sawyer" in finding.text
