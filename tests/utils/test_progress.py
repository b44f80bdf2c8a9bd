import io
import time

from mir_utils import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_show_progress_updates_one_line_on_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_DELAY_S", 0.01)
    deadline_s = time.monotonic() + 10
    with progress.show_progress() as set_status:
        for status, expected in [("reading", "reading"), ("planning\nmove", r"planning\nmove")]:
            set_status(status)
            while expected not in terminal.getvalue():
                assert time.monotonic() < deadline_s
                time.sleep(0.02)
    assert "\n" not in terminal.getvalue()


def test_show_progress_logs_each_change_of_status_to_a_file(capsys):
    with progress.show_progress() as set_status:
        for status in ("reading", "reading", "planning"):
            set_status(status)
    assert capsys.readouterr().err == "reading\nplanning\n"
