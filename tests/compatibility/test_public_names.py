"""Names that release 0.1.0 documented or wrote to users' files. More may be added; none may go."""

import argparse
import dataclasses
import inspect
import json
import pkgutil
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest

from mir_cli.main import build_parser

pytestmark = pytest.mark.usefixtures("v1_directory")
UNDOCUMENTED_OPTIONS = {"train": {"--encoder"}}


def list_options(parser, prefix=""):
    """Return the options of each subcommand, by its words."""
    options = {prefix: {option for action in parser._actions for option in action.option_strings}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                options |= list_options(subparser, f"{prefix} {name}".strip())
    return options


def list_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, prefix)}
    if isinstance(value, dict):
        return {
            path
            for key, item in value.items()
            for path in list_key_paths(item, f"{prefix}/{key}") | {f"{prefix}/{key}"}
        }
    return set()


def test_subcommands_and_options_exist():
    options = list_options(build_parser())
    for command, expected in json.loads(Path("commands.json").read_text()).items():
        assert options[command] >= set(expected) - UNDOCUMENTED_OPTIONS.get(command, set()), command


def test_evaluation_and_result_keep_their_keys_and_the_trajectory_its_header(mir):
    mir("evaluate", "recordings", "--out", "new", "--workers", 1)
    for name in ("evaluation.json", "recordings/stack/result.json"):
        old, new = (json.loads(Path(directory, name).read_text()) for directory in ("evaluation", "new"))
        assert not list_key_paths(old) - list_key_paths(new)
        assert new["format"] == old["format"]
    old, new = (
        Path(directory, "recordings/stack/trajectory.csv").read_text() for directory in ("evaluation", "new")
    )
    assert new.splitlines()[0] == old.splitlines()[0]


def test_encoded_recording_keeps_its_arrays_and_positions(mir):
    mir("encode", "recordings/stack", "--out", "new.npz")
    with np.load("encoded.npz") as old, np.load("new.npz") as new:
        assert {key: new[key].shape for key in old} == {key: old[key].shape for key in old}
        assert np.median(np.linalg.norm(new["positions"] - old["positions"], axis=2)) < 0.003


@pytest.mark.parametrize(
    ("path", "expected_parameters"),
    [
        ("mir_sim_bridge.adoption:adopt", ["trajectory", "goals", "cell", "search", "curve"]),
        ("mir_sim_bridge.plan:Tracker.plan", ["self", "goals", "cell", "search", "near_rad", "progress"]),
        ("mir_perception.encoder:Encoder", ["name"]),
    ],
)
def test_documented_callable_keeps_its_parameters(path, expected_parameters):
    parameters = list(inspect.signature(pkgutil.resolve_name(path)).parameters)
    assert parameters[: len(expected_parameters)] == expected_parameters


@pytest.mark.parametrize(
    ("path", "expected_fields"),
    [
        ("mir_perception.encoder:Encoding", "embedding centres_px spread_px presence footprints masks"),
        ("mir_cell.scene:Goals", "start moves time_s embeddings stacks released encoder located"),
    ],
)
def test_documented_dataclass_keeps_its_fields(path, expected_fields):
    fields = {field.name for field in dataclasses.fields(pkgutil.resolve_name(path))}
    assert fields >= set(expected_fields.split())


def test_trackers_keep_their_entry_point_names():
    assert entry_points(group="mir.trackers").names >= {"sampling", "mpo", "mpo-warm", "gsp", "gsp-inverse"}
