"""Measure MIR beside a colour-blob tracker and script, on rendered demonstrations with ground truth."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from mir_cli import options
from mir_cli.tables import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suite",
        nargs="?",
        default="stack",
        help="stack (default), behaviours, shapes, everyday, poses, faults, occlusion, light, viewpoint, "
        "calibration, loop or intrusion",
    )
    parser.add_argument(
        "--count",
        type=options.make_minimum_parser(int, 1),
        default=20,
        help="demonstrations of each setting (default: 20)",
    )
    options.add_cell(parser)
    options.add_imitation(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_experiments.benchmark.cases import list_cases
    from mir_experiments.benchmark.runner import HEADER, format_table_rows, run_cases

    if arguments.suite == "intrusion":
        _run_intrusion_suite(arguments)
        return
    cases = list_cases(arguments.suite, arguments.count, arguments.seed)
    outcomes = run_cases(
        cases,
        options.load_cell_option(arguments),
        options.get_imitation_options(arguments),
        options.get_workers_option(arguments),
    )
    if arguments.json:
        print(json.dumps({"format": 1, "outcomes": [asdict(outcome) for outcome in outcomes]}))
    else:
        print(format_table(HEADER, format_table_rows(outcomes)))


def _run_intrusion_suite(arguments: argparse.Namespace) -> None:
    from mir_experiments.benchmark.intrusion import HEADER, format_intrusion_rows, run_intrusion_suite

    results = run_intrusion_suite(
        arguments.count,
        arguments.seed,
        options.load_cell_option(arguments),
        options.get_imitation_options(arguments).encoder,
        options.get_workers_option(arguments),
    )
    if arguments.json:
        print(json.dumps({"format": 1, "runs": [asdict(result) for result in results]}))
    else:
        print(format_table(HEADER, format_intrusion_rows(results)))
