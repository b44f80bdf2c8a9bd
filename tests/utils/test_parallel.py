import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import worker_jobs

from mir_utils.errors import JobError
from mir_utils.parallel import Workers


def test_map_retries_the_item_of_a_killed_worker(tmp_path):
    jobs = [(value, int(value == 2), tmp_path) for value in range(5)]
    assert list(Workers(2).map(worker_jobs.square_or_crash, jobs, "jobs")) == [0, 1, 4, 9, 16]


def test_map_isolates_an_item_that_always_kills_its_worker(tmp_path):
    jobs = [(value, 99 * (value == 1), tmp_path) for value in range(3)]
    assert list(Workers(2).map(worker_jobs.square_or_crash, jobs, "jobs", lambda _: None)) == [0, None, 4]
    with pytest.raises(JobError, match="died twice"):
        list(Workers(2).map(worker_jobs.square_or_crash, jobs[1:], "jobs"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_busy_workers_exit_with_their_parent(signal_number):
    program = (
        "import signal, worker_jobs; from mir_utils.parallel import Workers;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "list(Workers(2).map(worker_jobs.print_pid_and_sleep, [60] * 4, 'jobs'))"
    )
    directory = Path(worker_jobs.__file__).parent
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=directory) as parent:
        assert len({int(parent.stdout.readline()) for _ in range(2)}) == 2
        os.kill(parent.pid, signal_number)
        parent.communicate(timeout=15)  # The pipe closes when the last process that inherited it has exited.
