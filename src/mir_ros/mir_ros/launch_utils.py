"""Launch helpers. `ros2 launch` runs on the system's Python, so this imports no third-party library."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription
from mir_ros import PARENT_PID_VARIABLE
from mir_utils.default_paths import SIMULATED, choose_cell

_COMMON = {
    "objects": ("", "an objects file; empty: the demonstration's or the cell's objects"),
    "encoder": ("mir", "a shipped encoder's name, or an ONNX file"),
    "namespace": ("", "empty: /sim for the simulated cell, /replay for a replay, and / for a real cell"),
    "params": ("", "a parameter file to apply on top of config/nodes.yaml"),
}


class Launch:
    """The nodes and arguments of one launch. An argument not given is empty. One node's exit ends all."""

    def __init__(self, arguments: Mapping[str, str]) -> None:
        self.arguments = dict(arguments)
        self.namespace = arguments["namespace"]
        self.actions: list[Any] = []

    def choose_cell(self) -> bool:
        """Resolve and log `cell` and the namespace. Return whether the cell is simulated."""
        self.arguments["cell"] = cell = choose_cell(self.arguments["cell"])
        simulated = cell == SIMULATED
        self.namespace = self.namespace or ("sim" if simulated else "/")
        self.log_info(
            f"Cell: simulated, in /{self.namespace.strip('/')}" if simulated else f"Cell: real, from {cell}"
        )
        return simulated

    def log_info(self, text: str) -> None:
        self.actions.append(LogInfo(msg=text))

    def start(self, package: str, name: str, passing: str = "", **values: Any) -> None:
        """Add a node with the parameters `values` and the launch arguments named in `passing`."""
        values |= {
            key: self.arguments[key] for key in ["cell", "objects", *passing.split()] if self.arguments[key]
        }
        files = [str(Path(get_package_share_directory("mir_cell"), "config", "nodes.yaml"))]
        if self.arguments["params"]:
            files.append(str(Path(self.arguments["params"]).expanduser().resolve(strict=True)))
        typed_values = {key: ParameterValue(value, value_type=type(value)) for key, value in values.items()}
        self.actions.append(
            Node(
                package=package,
                executable=name,
                name=name,
                namespace=self.namespace,
                parameters=[*files, *([typed_values] if typed_values else [])],
                output="screen",
                output_format="{line}",
                additional_env={
                    "RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{name}] {message}",
                    PARENT_PID_VARIABLE: str(os.getpid()),
                },
                on_exit=_create_exit_handler(name),
            )
        )


def describe(
    arguments: Mapping[str, tuple[str, str]], compose: Callable[[Launch], None]
) -> LaunchDescription:
    """Return a launch description.

    Args:
        arguments: each one's default and description. An empty default is computed at run time.
        compose: starts the nodes.
    """
    arguments = {**arguments, **_COMMON}
    given: dict[str, str] = {}

    def read_arguments(context: LaunchContext) -> None:
        # Before the defaults are filled in, since those must not override a `params` file.
        given.update(context.launch_configurations)

    def start_nodes(context: LaunchContext) -> list[Any]:
        # ROS ignores unknown arguments, so `cel:=sim` would select the real cell.
        for name in given.keys() - arguments.keys():
            if suggestions := difflib.get_close_matches(name.lower(), arguments, 1, cutoff=0.75):
                raise ValueError(f"There is no argument {name}. Did you mean {suggestions[0]}?")
        launch = Launch({name: given.get(name, "").strip() for name in arguments})
        compose(launch)
        return launch.actions

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription(
        [OpaqueFunction(function=read_arguments), *declared, OpaqueFunction(function=start_nodes)]
    )


def _create_exit_handler(name: str) -> Callable[[Any, LaunchContext], Any]:
    def on_exit(event: Any, context: LaunchContext) -> Any:
        if context.is_shutdown:
            return None
        if event.returncode:
            # Only an exception makes `ros2 launch` itself exit with a failure.
            raise RuntimeError(f"{name} ended with status {event.returncode}; its message is above.")
        return Shutdown(reason=f"{name} has finished")

    return on_exit
