"""Asking the operator before anything moves."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from mir_utils.errors import InputError

if TYPE_CHECKING:
    from mir_hardware.driver_client import SawyerArm


def prompt_operator(message: str) -> str:
    """Print `message` on standard error, and return the line that is typed. Piped input is refused."""
    if not sys.stdin.isatty():
        raise InputError("Standard input is not a terminal. This command needs an operator at one.")
    print(message, end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        raise KeyboardInterrupt  # Ctrl-D ends the command as Ctrl-C does.
    return line.strip()


def ask_confirmation(question: str) -> bool:
    return prompt_operator(f"{question} [y/N] ").lower() in ("y", "yes")


def describe_activation(arm: SawyerArm) -> str:
    """Return a warning to append to a question if the gripper is not active yet, or else an empty string."""
    if arm.get_report()["gripper_active"]:
        return ""
    return " The gripper will first be activated, which closes and opens it fully."


def confirm_finger_motion(arm: SawyerArm, opening_m: float) -> bool:
    question = "Open the gripper? Anything in it will fall." if opening_m else "Close the gripper?"
    return ask_confirmation(f"{question}{describe_activation(arm)} Keep your fingers clear.")
