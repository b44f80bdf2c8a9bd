import re
import shlex
from importlib.metadata import version
from pkgutil import iter_modules
from types import ModuleType

import pytest

from mir_cli import commands
from mir_cli.command_help import format_command_list
from mir_cli.main import build_parser, main


def test_version_option_prints_the_installed_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"mir {version('mir')}\n"


def test_help_has_an_example_that_parses_for_every_command():
    parser = build_parser()
    examples = [shlex.split(line) for line in re.findall(r"\$ mir (.*)", parser.format_help())]
    expected_names = [info.name.replace("_", "-") for info in iter_modules(commands.__path__)]
    assert sorted(example[0] for example in examples) == sorted(expected_names)
    for example in examples:
        assert example[1:] == ["--help"] or parser.parse_args(example).run


def test_command_list_takes_group_and_example_from_the_module_and_keeps_unknown_commands():
    own, unknown = ModuleType("own", "Has its own."), ModuleType("unknown", "Has none.")
    own.GROUP, own.EXAMPLE = "Plugins", "mir own --fast"
    text = " ".join(format_command_list({"own": own, "unknown": unknown}).split())
    assert text == "Plugins: own Has its own. $ mir own --fast Other: unknown Has none. $ mir unknown --help"
