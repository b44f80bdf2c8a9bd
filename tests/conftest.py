import shutil

import pytest

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cli.main import main
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_perception.encoder import Encoder
from mir_sim_bridge.synthetic.demonstration_renderer import render_demonstration


@pytest.fixture(autouse=True)
def _isolate_user_files(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))


@pytest.fixture
def mir(capsys):
    """Return a function that runs the command and returns its stdout, or its stderr if `status` is not 0."""

    def run_command(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err
        output = capsys.readouterr()
        return output.err if status else output.out

    return run_command


@pytest.fixture(scope="session")
def encoder():
    return Encoder()


@pytest.fixture(scope="session")
def stack_demonstration():
    return render_demonstration("stack", "hand", 1, Cell(), DEFAULT_OBJECTS)


@pytest.fixture(scope="session")
def stack_bag(stack_demonstration, tmp_path_factory):
    path = tmp_path_factory.mktemp("stack") / "bag"
    write_demonstration(path, stack_demonstration.pairs, stack_demonstration.cameras, "hand", simulated=True)
    return path


@pytest.fixture(scope="session")
def _browser():
    from playwright.sync_api import sync_playwright

    executables = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(executables, None))


@pytest.fixture
def browse(_browser):
    """Return a function that opens a file in Chromium. A page error or another request fails the test."""
    page, errors = _browser.new_page(), []
    page.on("pageerror", errors.append)
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request() or request.url.startswith("data:") or errors.append(request)
        ),
    )

    def open_page(path):
        page.goto(path.absolute().as_uri())
        return page

    yield open_page
    page.close()
    assert not errors
