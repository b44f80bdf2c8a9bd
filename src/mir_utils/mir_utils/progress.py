"""Progress on one updating line of standard error."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from mir_utils.text import escape_control_characters

_DELAY_S = 1.0  # Shorter jobs show no progress.
_REFRESH_PERIOD_S = 0.25


@contextmanager
def show_progress(status: str = "") -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the status.

    A terminal shows the latest status and the elapsed time on one line, which is erased at the end. Any other
    stream gets one line for each change of status.
    """
    if not sys.stderr.isatty():

        def log_status(new_status: str) -> None:
            nonlocal status
            if new_status != status:
                status = new_status
                print(escape_control_characters(status), file=sys.stderr)

        yield log_status
        return

    from tqdm import tqdm

    finished = threading.Event()
    with tqdm(
        desc=escape_control_characters(status),
        bar_format="[{elapsed}] {desc}",
        leave=False,
        delay=_DELAY_S,
        miniters=0,
        dynamic_ncols=True,
    ) as line:

        def refresh_until_finished() -> None:
            while not finished.wait(_REFRESH_PERIOD_S):
                line.update(0)

        thread = threading.Thread(target=refresh_until_finished, daemon=True)
        thread.start()
        try:
            yield lambda text: line.set_description_str(escape_control_characters(text), refresh=False)
        finally:
            finished.set()
            thread.join()


def track_progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return

    from tqdm import tqdm

    yield from tqdm(items, label, total, leave=False, delay=_DELAY_S, dynamic_ncols=True)
