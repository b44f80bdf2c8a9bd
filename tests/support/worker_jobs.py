"""Jobs that spawned worker processes can import."""

import os
import signal
import time


def square_or_crash(job):
    """Return `value` squared, after dying as many times as `crash_count` says."""
    value, crash_count, directory = job
    if len(list(directory.glob(f"{value}_*"))) < crash_count:
        (directory / f"{value}_{os.getpid()}").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return value**2


def print_pid_and_sleep(duration_s):
    os.write(1, f"{os.getpid()}\n".encode())
    time.sleep(duration_s)
