"""Unbuffered key presses from the controlling terminal, including those of a USB pedal."""

from __future__ import annotations

import contextlib
import os
import select
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator

_KEY_REPEAT_S = 0.7  # Longer than the delay before a held key starts to repeat.


@contextlib.contextmanager
def listen(on_key: Callable[[str], None]) -> Iterator[bool]:
    """Call `on_key` from a thread, once for each press. Yield whether a foreground terminal is available."""
    # `ros2 launch` does not pass standard input to its nodes, but they share its controlling terminal.
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        yield False
        return
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, terminal)
        in_foreground = os.tcgetpgrp(terminal) == os.getpgrp()
        if in_foreground:
            cleanup.callback(_restore_modes, terminal, termios.tcgetattr(terminal))
            tty.setcbreak(terminal)
            stop_event = threading.Event()
            reader = threading.Thread(target=_read_keys, args=(terminal, on_key, stop_event))
            reader.start()
            cleanup.callback(reader.join)
            cleanup.callback(stop_event.set)
        yield in_foreground


def _read_keys(terminal: int, on_key: Callable[[str], None], stop_event: threading.Event) -> None:
    last_key, last_key_time_s = "", 0.0
    while not stop_event.is_set():
        if not select.select([terminal], [], [], 0.1)[0]:
            continue
        if not (key := os.read(terminal, 32).decode(errors="replace")[:1]):
            return
        if key != last_key or time.monotonic() - last_key_time_s > _KEY_REPEAT_S:
            on_key(key)
        last_key, last_key_time_s = key, time.monotonic()


def _restore_modes(terminal: int, modes: list) -> None:
    with contextlib.suppress(termios.error):  # The terminal may have been closed.
        termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)
