"""The list of commands in `mir --help`, grouped by job. A command's module may set `GROUP` and `EXAMPLE`."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from types import ModuleType

_EXAMPLE_ARGUMENTS = {
    "Imitate": {
        "demo": "--out runs/first",
        "imitate": "demos/mine --out runs/mine",
    },
    "Recordings and objects": {
        "demos": "list demos",
        "enroll": "demos/mine --out objects.yaml",
        "encode": "demos/mine --out tracks.npz",
        "locate": "photo.jpg",
        "score": "runs/mine/bag --json",
        "colours": "demos/mine --out colours.yaml",
    },
    "Set up a real cell": {
        "calibrate": "--board board.pdf",
        "doctor": "--cell cell.yaml",
        "gripper": "open",
        "jog": "--cell cell.yaml",
    },
    "Measure": {
        "evaluate": "demos --out runs/evaluation",
        "benchmark": "stack --count 20",
        "speed": "--rounds 3",
        "reproduce": "--out runs/papers",
    },
    "Train": {
        "generate": "--out data/mine --episodes 300",
        "train": "--data data/mine --out runs/training",
        "export": "runs/training --data data/mine --out mine.onnx",
        "train-detector": "--out runs/detector",
        "learn": "demos/mine --out runs/policy",
    },
}
_DEFAULTS = {
    name: (group, f"mir {name} {arguments}")
    for group, examples in _EXAMPLE_ARGUMENTS.items()
    for name, arguments in examples.items()
}
_NAME_WIDTH, _LINE_WIDTH = 18, 100


def get_example(name: str, module: ModuleType) -> str:
    """Return a command line that shows a typical use of the command."""
    return getattr(module, "EXAMPLE", _DEFAULTS[name][1] if name in _DEFAULTS else f"mir {name} --help")


def format_command_list(modules: Mapping[str, ModuleType]) -> str:
    """Return each command's summary and example under the heading of its group."""
    groups: dict[str, list[str]] = {group: [] for group in _EXAMPLE_ARGUMENTS}
    indent = " " * _NAME_WIDTH
    for name in dict.fromkeys([*_DEFAULTS, *modules]):
        if module := modules.get(name):
            group = getattr(module, "GROUP", _DEFAULTS[name][0] if name in _DEFAULTS else "Other")
            summary = textwrap.fill(
                (module.__doc__ or "").partition("\n\n")[0],
                _LINE_WIDTH,
                initial_indent=f"  {name} ".ljust(_NAME_WIDTH),
                subsequent_indent=indent,
            )
            groups.setdefault(group, []).append(f"{summary}\n{indent}$ {get_example(name, module)}")
    return "\n\n".join("\n".join([f"{group}:", *entries]) for group, entries in groups.items() if entries)
