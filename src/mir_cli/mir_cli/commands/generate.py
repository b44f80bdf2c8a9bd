"""Render paired training data. Run it again to resume, or to add episodes."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from mir_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("data"), metavar="DIR", help="default: data")
    parser.add_argument(
        "--episodes", type=options.make_minimum_parser(int, 1), default=1000, help="default: 1000"
    )
    parser.add_argument(
        "--recipe",
        choices=("default", "no-hands", "paper"),
        default="default",
        help="the domains and behaviours; the next three options change it",
    )
    parser.add_argument(
        "--frames", type=options.make_minimum_parser(int, 2), help="kept of each (default: 12)"
    )
    parser.add_argument("--domains", nargs="+", help="of canonical invisible arm random robot hand stick")
    parser.add_argument(
        "--renderings", type=options.make_minimum_parser(int, 2), help="domains for each episode (default: 2)"
    )
    parser.add_argument(
        "--cell", type=Path, metavar="FILE", help="draw this cell, mostly as its cameras see it"
    )
    parser.add_argument(
        "--photos", type=Path, nargs="+", default=(), metavar="IMAGE", help="of the empty scene"
    )
    options.add_colours(parser)
    options.add_seed(parser)
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_cell.cell import load_cell
    from mir_perception.detectors.blobs import load_colours
    from mir_perception.detectors.locate import read_photograph
    from mir_sim_bridge.synthetic.generate import RECIPES, SceneConfig, generate

    base = RECIPES[arguments.recipe]
    recipe = replace(
        base,
        seed=arguments.seed,
        domains=tuple(arguments.domains or base.domains),
        renderings=arguments.renderings or base.renderings,
        frames=arguments.frames or base.frames,
        roaming_share=base.roaming_share / (3 if arguments.cell else 1),
    )
    photographs = tuple(read_photograph(path, max_side_px=512) for path in arguments.photos)
    scene_config = SceneConfig(
        load_cell(arguments.cell), photographs, arguments.colours and load_colours(arguments.colours)
    )
    generate(arguments.out, arguments.episodes, recipe, scene_config, options.get_workers_option(arguments))
    print(arguments.out)
