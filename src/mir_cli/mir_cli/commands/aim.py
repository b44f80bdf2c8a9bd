"""Show both cameras live in a web browser, with the crop that the encoder receives. Needs ROS 2."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from mir_utils.errors import InputError

GROUP, EXAMPLE = "Set up a real cell", "mir aim --port 8080"

_MAX_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cell", type=Path, metavar="FILE", help="default: the saved cell")
    parser.add_argument("--namespace", default="/", help="of the cameras' topics (default: /)")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free port)")


def run(arguments: argparse.Namespace) -> int:
    from mir_cell.cell import load_cell
    from mir_hardware.image_server import ImageServer
    from mir_utils.default_paths import find_saved_cell

    if not 0 <= arguments.port <= _MAX_PORT:
        raise InputError(f"--port is {arguments.port}, outside 0 to {_MAX_PORT}.")
    cell = load_cell(arguments.cell or find_saved_cell())
    try:
        from mir_hardware.nodes.aiming_view import AimingViewNode
        from mir_ros.node import run_node
    except ModuleNotFoundError as error:
        raise InputError(f"`mir aim` needs ROS 2 ({error.name} is missing). See docs/ros.md.") from error
    with closing(ImageServer(arguments.port)) as server:
        print(f"Open {server.url} in a browser. Ctrl-C ends.", flush=True)
        return run_node(lambda: AimingViewNode(cell, arguments.namespace, server))
