import re
import subprocess
import sys

import pytest

from mir_sim_bridge.physics.model_builder import _MJCF


@pytest.mark.slow
def test_speed_ratio_equals_the_quotient_of_the_two_times():
    # In a new process, so that MuJoCo's rendering backend is not yet selected.
    baselines = ["--judge", "test -s", "--mjcf", _MJCF / "floating.xml"]
    process = subprocess.run(
        [sys.executable, "-m", "mir_cli", "speed", "--rounds", "1", *baselines],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    rows = [re.split(r"  +", line.strip()) for line in process.stdout.splitlines()[1:]]
    compared = [row for row in rows if len(row) == 5]
    assert {row[2].split(",")[0] for row in compared} == {
        "blobs",
        "the judge",
        "eager torch",
        "rendering the model",
    }
    for _, time_ms, _, baseline_ms, ratio in compared:
        assert float(ratio) == pytest.approx(float(baseline_ms) / float(time_ms), rel=0.1, abs=0.02)
