"""The package `mir`, as docs/library.md and examples/ use it."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mir as library  # `mir` is the fixture that runs the command.
from mir_demo_capture.rosbag.writer import write_demonstration

ROOT = Path(__file__).parents[2]


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout


def test_import_loads_no_third_party_library():
    program = "import sys; before = set(sys.modules); import mir; print(*set(sys.modules) - before)"
    packages = {name.partition(".")[0] for name in run_python(program).split()}
    assert packages - sys.stdlib_module_names == {"mir", "mir_utils"}


@pytest.mark.parametrize("imports", ["gymnasium, mir", "mir, gymnasium"])
def test_environment_is_registered_in_either_import_order(imports):
    assert "make_environment" in run_python(f"import {imports}; print(gymnasium.spec('mir/GoalTracking-v0'))")


def test_every_public_name_resolves_and_is_documented():
    page = (ROOT / "docs" / "library.md").read_text()
    for name in library.__all__:
        assert getattr(library, name).__doc__ and f"`{name}" in page
    with pytest.raises(AttributeError, match="no attribute 'missing'"):
        _ = library.missing


def test_library_writes_the_same_trajectory_as_the_command(stack_bag, tmp_path, mir):
    plan = library.plan_imitation(library.track_objects(library.load_demonstration(str(stack_bag))), seed=3)
    plan.trajectory.save("trajectory.csv")
    result = json.loads(mir("imitate", stack_bag, "--out", tmp_path, "--seed", 3, "--json"))
    assert Path("trajectory.csv").read_text() == (tmp_path / "trajectory.csv").read_text()
    assert plan.result["stacks"] == result["stacks"] != []
    assert plan.object_poses.shape == (len(plan.trajectory), len(plan.names), 7)
    with pytest.raises(library.InputError, match="overwrite=True"):
        plan.save(tmp_path)


def test_failure_raises_in_plan_imitation_and_is_reported_by_imitate(stack_demonstration, tmp_path):
    write_demonstration(tmp_path / "still", stack_demonstration.pairs[:3], stack_demonstration.cameras)
    tracks = library.track_objects(library.load_demonstration(tmp_path / "still"))
    np.testing.assert_allclose(tracks.positions_m[0], stack_demonstration.poses[0, :, :3], atol=0.01)
    with pytest.raises(library.JobError, match="Nothing moves"):
        library.plan_imitation(tracks)
    result = library.imitate(tmp_path / "still", tmp_path / "out")
    assert not result["success"] and (tmp_path / "out" / "report.html").exists()
    with pytest.raises(library.InputError, match="does not exist"):
        library.load_demonstration("missing")


EXAMPLES = {
    "inspect_tracks.py": ([], r"moves [1-9]\d+ mm(.|\n)*Stacks at the end: \[.'"),
    "plan_trajectory.py": (["output"], r"\d+ set-points(.|\n)*\w+ ends on \w+"),
    "step_environment.py": ([], r"\d+ of [1-9]\d* goals reached"),
}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.name, marks=[pytest.mark.slow] if "environment" in path.name else [])
        for path in sorted((ROOT / "examples").glob("*.py"))
    ],
)
def test_example_runs(path, stack_bag, monkeypatch, capsys):
    arguments, expected_pattern = EXAMPLES[path.name]
    monkeypatch.setattr(sys, "argv", [str(path), str(stack_bag), *arguments])
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(expected_pattern, capsys.readouterr().out)
