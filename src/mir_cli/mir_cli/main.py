"""Show a Sawyer a task once, by hand, with a stick or with a robot, and it imitates it."""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import pkgutil
import signal
import sys
from types import FrameType
from typing import Any, NoReturn

from mir_cli import commands
from mir_cli.command_help import format_command_list, get_example
from mir_utils.errors import InputError, MirError
from mir_utils.text import escape_control_characters

_SIGNAL_STATUS_OFFSET = 128  # The shell's convention for a process that a signal ended.


class _PrintVersion(argparse.Action):
    """Unlike argparse's own action, this reads the package metadata only when it is invoked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print(f"mir {version('mir')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Create a subcommand for each module of `commands`, from its docstring, `add_arguments` and `run`."""
    modules = {
        info.name.replace("_", "-"): importlib.import_module(f"{commands.__name__}.{info.name}")
        for info in pkgutil.iter_modules(commands.__path__)
    }
    parser = argparse.ArgumentParser(
        prog="mir",
        description=__doc__,
        epilog=format_command_list(modules),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(
        metavar="COMMAND", required=True, help="one of those below; `mir COMMAND --help` lists its options"
    )
    for name, module in modules.items():
        subparser = subparsers.add_parser(
            name, description=module.__doc__, epilog=f"Example: {get_example(name, module)}"
        )
        subparser.set_defaults(run=module.run)
        module.add_arguments(subparser)
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    # Imports allocate many objects and free few, so collecting at the default threshold slows every start.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Paths need not be valid UTF-8.
    arguments = build_parser().parse_args(argv)
    previous_handler = signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        return arguments.run(arguments) or 0
    except MirError as error:
        print(f"mir: {escape_control_characters(str(error))}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"mir: {InputError.from_os_error(error)}", file=sys.stderr)
        return InputError.exit_status
    except KeyboardInterrupt:
        return _SIGNAL_STATUS_OFFSET + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _exit_on_signal(signal_number: int, _: FrameType | None) -> NoReturn:
    """Unwind the stack, so that temporary files are removed and workers are stopped."""
    raise SystemExit(_SIGNAL_STATUS_OFFSET + signal_number)
