"""List, show, trim, repair, import and export recordings. None of these changes its input."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from mir_cli import options
from mir_cli.result_printing import print_progress
from mir_cli.tables import format_table
from mir_utils.progress import show_progress, track_progress
from mir_utils.text import escape_control_characters

type Action = Callable[[argparse.Namespace], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add_action(name: str, action: Action, output_help: str | None = None) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=action.__doc__, description=action.__doc__)
        subparser.set_defaults(action=action)
        if output_help:
            subparser.add_argument("--out", type=Path, required=True, metavar="DIR", help=output_help)
        return subparser

    list_parser = add_action("list", _list_recordings)
    list_parser.add_argument("directory", type=Path, nargs="?", default=Path("demos"), metavar="DIR|BAG")
    list_parser.add_argument(
        "--topics", action="store_true", help="add each bag's topics; the default for one bag"
    )
    options.add_json(list_parser)

    show_parser = add_action("show", _show_recording)
    show_parser.add_argument("bag", type=Path, metavar="BAG")
    show_parser.add_argument(
        "--out", type=Path, metavar="FILE.html", help="default: a new, dated file in runs/"
    )
    options.add_cell(show_parser)
    options.add_encoder(show_parser)

    trim_parser = add_action("trim", _trim_recording, "the new bag")
    trim_parser.add_argument("bag", type=Path, metavar="BAG")
    seconds = options.make_minimum_parser(float, 0)
    trim_parser.add_argument("--start", type=seconds, default=0.0, metavar="S", help="since the first pair")
    trim_parser.add_argument(
        "--end", type=seconds, default=math.inf, metavar="S", help="default: the last pair"
    )

    for bag_parser in (list_parser, trim_parser):
        bag_parser.add_argument("--cell", type=Path, metavar="FILE", help="cell file that names the cameras")

    add_action("repair", _repair_recording, "the new bag").add_argument("bag", type=Path, metavar="BAG")

    import_parser = add_action("import", _import_videos, "the new bag")
    import_parser.add_argument("left", type=Path, metavar="LEFT", help="the front_left camera's video")
    import_parser.add_argument("right", type=Path, metavar="RIGHT", help="the front_right camera's video")
    import_parser.add_argument(
        "--cell", type=Path, required=True, metavar="FILE", help="with both calibrations"
    )
    import_parser.add_argument("--objects", type=Path, metavar="FILE", help="objects file, stored in the bag")
    import_parser.add_argument("--manipulator", metavar="NAME", help="who shows the task, such as hand")
    import_parser.add_argument(
        "--offset",
        type=options.make_minimum_parser(float, -3600),
        metavar="S",
        help="how much later RIGHT starts",
    )

    export_parser = add_action("export", _export_dataset, "the new data set")
    export_parser.add_argument("directory", type=Path, metavar="DIR|BAG")
    options.add_cell(export_parser)
    options.add_imitation(export_parser)


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments)


def _list_recordings(arguments: argparse.Namespace) -> None:
    """List what each bag holds, and why any cannot be imitated."""
    from mir_cell.cell import load_cell
    from mir_demo_capture.rosbag.reader import find_bags
    from mir_demo_capture.tools.bag_summary import summarize_bag

    cell = load_cell(arguments.cell)
    summaries = [summarize_bag(path, cell) for path in track_progress(find_bags(arguments.directory), "bags")]
    if arguments.json:
        print(json.dumps({"format": 1, "recordings": [asdict(summary) for summary in summaries]}, indent=2))
        return
    header = [
        "recording",
        "manipulator",
        "source",
        "seconds",
        "pairs",
        "Hz",
        "lost",
        "messages",
        "MB",
        "state",
    ]
    rows = [
        [
            summary.path,
            summary.manipulator,
            {True: "simulated", False: "real", None: None}[summary.simulated],
            f"{summary.duration_s:.1f}",
            summary.pairs,
            summary.rate_hz and f"{summary.rate_hz:.0f}",
            summary.lost_frames,
            summary.messages,
            f"{summary.size_bytes / 1e6:.1f}",
            "refused" if summary.refusal else "damaged" if summary.losses else "ok",
        ]
        for summary in summaries
    ]
    print(format_table(header, rows))
    for summary in summaries:
        if summary.topics and (arguments.topics or len(summaries) == 1):
            topics = [[name, topic["type"], topic["messages"]] for name, topic in summary.topics.items()]
            print("\n" + format_table([f"topics of {summary.path}", "type", "messages"], topics))
        if summary.losses:
            print(
                "\n"
                + escape_control_characters(
                    f"In {summary.path}, {', and '.join(summary.losses)}. See `mir demos repair`."
                )
            )
        if summary.refusal:
            print("\n" + escape_control_characters(summary.refusal))


def _show_recording(arguments: argparse.Namespace) -> None:
    """Write a page with both views, the objects' tracks and the lost frames."""
    from mir_demo_capture.demonstration import open_demonstration
    from mir_demo_capture.tools.editing import check_output_path
    from mir_demo_capture.tools.html_viewer import render_recording_page
    from mir_perception.encoder import Encoder
    from mir_utils.atomic_io import write_text_atomic
    from mir_utils.default_paths import make_dated_path

    output_path, cell = (
        arguments.out or make_dated_path(Path("runs"), "show.html"),
        options.load_cell_option(arguments),
    )
    demonstration = open_demonstration(arguments.bag, cell)
    check_output_path(demonstration.bag_index.bag, output_path)
    with show_progress("Tracking the objects"):
        page = render_recording_page(demonstration, Encoder(arguments.encoder))
    write_text_atomic(output_path, page)
    print(output_path)


def _trim_recording(arguments: argparse.Namespace) -> None:
    """Copy a part of a recording, with its calibration."""
    from mir_cell.cell import load_cell
    from mir_demo_capture.tools.editing import trim_bag

    with show_progress("Copying"):
        pair_count = trim_bag(
            arguments.bag, arguments.out, load_cell(arguments.cell), arguments.start, arguments.end
        )
    print(f"{arguments.out}: {pair_count} pairs")


def _repair_recording(arguments: argparse.Namespace) -> None:
    """Copy what is left of a damaged bag into one that ROS opens."""
    from mir_demo_capture.tools.editing import repair_bag

    with show_progress("Copying"):
        message_count, losses = repair_bag(arguments.bag, arguments.out)
    state = ", and ".join(losses) or "nothing is missing"
    print(escape_control_characters(f"{arguments.out}: {message_count} messages. In the original, {state}."))


def _import_videos(arguments: argparse.Namespace) -> None:
    """Make a demonstration of two video files and a cell file."""
    from mir_demo_capture.tools.video_import import import_videos

    videos, cell = (arguments.left, arguments.right), options.load_cell_option(arguments)
    pair_count = import_videos(videos, cell, arguments.out, arguments.manipulator, arguments.offset)
    print(f"{arguments.out}: {pair_count} pairs")


def _export_dataset(arguments: argparse.Namespace) -> None:
    """Imitate recordings, and write them as a LeRobot data set. Needs the extra `lerobot`."""
    from mir_experiments.lerobot_export import export_lerobot

    cell, imitation_options = options.load_cell_option(arguments), options.get_imitation_options(arguments)
    episode_count = export_lerobot(
        arguments.directory, arguments.out, cell, imitation_options, print_progress
    )
    print(f"{arguments.out}: {episode_count} episodes")
