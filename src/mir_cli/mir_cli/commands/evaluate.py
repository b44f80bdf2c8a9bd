"""Imitate every recording in a directory, and score every recorded run. Run it again to resume."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from mir_cli import options
from mir_cli.tables import format_table
from mir_utils.text import escape_control_characters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new, dated directory in runs/")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="your own verdicts on recorded runs")
    options.add_cell(parser)
    options.add_colours(parser)
    options.add_imitation(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_experiments.evaluation import summary
    from mir_experiments.evaluation.manual_labels import apply_labels, load_labels
    from mir_experiments.evaluation.runner import BatchEvaluator
    from mir_perception.detectors.blobs import load_colours
    from mir_utils.atomic_io import lock_directory
    from mir_utils.default_paths import make_dated_path

    output_directory = arguments.out or make_dated_path(Path("runs"), "evaluate")
    labels = load_labels(arguments.labels)
    evaluation = BatchEvaluator(
        arguments.directory,
        output_directory,
        options.load_cell_option(arguments),
        options.get_imitation_options(arguments),
        load_colours(arguments.colours),
    )
    with lock_directory(output_directory):
        rows = apply_labels(evaluation.run(options.get_workers_option(arguments)), labels)
        contents = summary.write_summary(output_directory, arguments.directory, rows)
    if arguments.json:
        print(json.dumps(contents))
        return
    print(format_table(summary.HEADER, [group.list_cells() for group in summary.group_rows(rows)]))
    for row in rows:
        if not row.success:
            print(escape_control_characters(f"{row.name}: {row.reason}"))
    print(f"Page: {output_directory / summary.PAGE_FILE}")
