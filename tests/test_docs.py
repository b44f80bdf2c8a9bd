"""The manual's `sh` blocks run in the order of the README's table, and its links and examples are valid."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from mir_cell.cell import Cell, load_cell
from mir_cli.main import build_parser
from mir_experiments.evaluation.manual_labels import load_labels

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / name for name in re.findall(r"^\| \[.*?\]\((docs/.*?)\)", (ROOT / "README.md").read_text(), re.M)
]


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def list_commands(page, language):
    lines = (
        shlex.split(line, comments=True)
        for block in list_code_blocks(page, language)
        for line in block.splitlines()
    )
    return [words[1:] for words in lines if words[:1] == ["mir"]]


@pytest.mark.slow
def test_documented_quick_commands_run(mir):
    assert set(PAGES) == set(ROOT.glob("docs/*.md"))
    commands = [command for page in PAGES for command in list_commands(page, "sh")]
    assert len(commands) > 8
    for command in commands:
        assert mir(*command)


def test_documented_slow_commands_parse():
    commands = [command for page in PAGES for command in list_commands(page, "bash")]
    assert commands and all(build_parser().parse_args(command) for command in commands)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.name
)
def test_links_and_anchors_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https)([^#)]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_example_files_load_with_the_documented_values(tmp_path):
    example = load_cell(ROOT / "config" / "cell.yaml")
    assert example.model_dump(exclude={"objects"}) == Cell().model_dump(exclude={"objects"})
    assert [shape.box_m for shape in example.load_objects().shapes] == [
        shape.box_m for shape in Cell().load_objects().shapes
    ]
    (text,) = list_code_blocks(ROOT / "docs" / "evaluate.md", "yaml")
    (tmp_path / "labels.yaml").write_text(text)
    assert load_labels(tmp_path / "labels.yaml")[0].run == str(yaml.safe_load(text)["labels"][0]["run"])
