"""Train an MPO policy on a demonstration's goals, and evaluate it in closed loop. Run it again to resume."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from mir_cli import options
from mir_utils.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for the checkpoint, the policy and its evaluation",
    )
    parser.add_argument(
        "--budget",
        type=options.make_minimum_parser(float, 0.001),
        default=1200.0,
        metavar="SECONDS",
        help="of training, earlier runs included (default: 1200)",
    )
    parser.add_argument(
        "--resets",
        type=options.make_minimum_parser(int, 1),
        default=100,
        metavar="N",
        help="of the evaluation (default: 100)",
    )
    options.add_encoder(parser)
    options.add_cell(parser)
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    with require_extra("train"):
        from tqdm import tqdm

        from mir_sim_bridge.plan import PlanningOptions
        from mir_tracking_agent.trackers.mpo.run_directory import POLICY, learn_policy
        from mir_tracking_agent.trackers.rl.task_loading import load_task

    task, cell = load_task(arguments.bag, options.load_cell_option(arguments), arguments.encoder)
    search = PlanningOptions(arguments.seed, budget_s=arguments.budget)
    with tqdm(bar_format="{elapsed} {desc}", file=sys.stderr) as status_line:
        result = learn_policy(
            task, cell, search, arguments.out, arguments.resets, status_line.set_description_str
        )
    print(
        f"After {result['steps']} steps, in {result['resets']} resets: lifted {result['lift_rate']:.0%}, "
        f"stacked {result['stack_rate']:.0%}, goals reached {result['goal_rate']:.0%}."
    )
    print(f"Policy: {arguments.out / POLICY}")
