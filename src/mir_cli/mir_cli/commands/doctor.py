"""Check a cell: its file, cameras, calibration, rendering, robot link and gripper. Nothing moves."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from mir_cli import options
from mir_cli.tables import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cell(parser)
    parser.add_argument("--namespace", default="/", help="of the cameras' topics (default: /)")
    options.add_encoder(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from mir_hardware import doctor
    from mir_perception.encoder import Encoder
    from mir_utils.default_paths import find_saved_cell

    arguments.cell = arguments.cell or find_saved_cell()
    cell, encoder = options.load_cell_option(arguments), Encoder(arguments.encoder)
    findings = [doctor.check_cell_file(cell), doctor.check_rendering(cell)]
    try:
        from mir_hardware.nodes.camera_check import check_cameras
    except ModuleNotFoundError as error:
        remedy = f"Checking them needs ROS 2 ({error.name} is missing). Set MIR up as docs/ros.md says."
        findings.append(doctor.Finding("cameras", False, remedy))
    else:
        findings += check_cameras(cell, encoder, arguments.namespace)
    findings += doctor.check_robot(cell)
    if arguments.json:
        print(json.dumps({"format": 1, "findings": [asdict(finding) for finding in findings]}))
    else:
        rows = [("ok" if finding.ok else "FAIL", finding.check, finding.text) for finding in findings]
        print(format_table(("status", "check", "details"), rows))
    return int(not all(finding.ok for finding in findings))
