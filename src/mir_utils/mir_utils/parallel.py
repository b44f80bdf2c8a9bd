"""Mapping a pure function over this machine's cores, or over a Ray cluster."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

from mir_utils.errors import InputError, JobError, require_extra

_QUEUED_PER_CORE = 4


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workers:
    """`count` local processes, by default one for each core; or the Ray cluster at the address `cluster`."""

    count: int | None = None
    cluster: str | None = None

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        label: str,
        on_crash: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, with a progress bar.

        The item of a worker that dies is retried. Local workers never outlive the iterator or this process.

        Args:
            on_crash: gives the result for an item whose local worker also dies in the retry.

        Raises:
            JobError: a worker died in the retry, and `on_crash` is None.
        """
        process_count = min(self.count or get_core_count(), len(items))
        if self.cluster:
            results = _map_on_cluster(function, items, self.cluster)
        elif process_count > 1:
            results = _map_in_processes(function, items, process_count, on_crash or _raise_crash_error)
        else:
            results = (function(item) for item in items)
        with closing(results):
            # A job that takes hours is often logged to a file, so this bar is not limited to terminals.
            yield from tqdm(results, label, len(items), mininterval=0.1 if sys.stderr.isatty() else 10)


def map_overlapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    """Yield `(item, function(item))`. `function` runs in a second thread while the next item is produced."""
    with ThreadPoolExecutor(1) as pool:
        started = ((item, pool.submit(function, item)) for item in items)
        for (item, future), _ in pairwise(chain(started, [None])):  # type: ignore[misc]
            yield item, future.result()


def _map_in_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    process_count: int,
    on_crash: Callable[[Item], Result],
) -> Generator[Result]:
    pending = deque(items)
    while pending:
        with suppress(BrokenProcessPool), _open_pool(process_count) as pool:
            futures = deque(pool.submit(function, item) for item in pending)
            while futures:
                result = futures.popleft().result()
                pending.popleft()
                yield result
        if pending:
            # The pool does not report whose worker died, so the oldest unfinished item is retried alone.
            item = pending.popleft()
            try:
                with _open_pool(1) as pool:
                    result = pool.submit(function, item).result()
            except BrokenProcessPool:
                result = on_crash(item)
            yield result


def _raise_crash_error(item: object) -> NoReturn:
    raise JobError(
        f"A worker process died twice on {item!s:.200}, possibly for lack of memory. "
        "Run the command again to resume, with fewer --workers."
    )


@contextmanager
def _open_pool(process_count: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool whose workers exit at once if the block raises or this process dies."""
    context = multiprocessing.get_context("spawn")  # A forked child would inherit an unusable GL context.
    reader, writer = context.Pipe(duplex=False)
    with reader, writer, ProcessPoolExecutor(process_count, context, _initialize_worker, (reader,)) as pool:
        try:
            yield pool
        except BaseException:
            writer.close()
            raise


def _initialize_worker(parent_pipe: Connection) -> None:
    def exit_when_pipe_closes() -> None:
        parent_pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=exit_when_pipe_closes, daemon=True).start()


def _map_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], address: str
) -> Generator[Result]:
    """Ray itself retries the item of a worker that dies."""
    with require_extra("cluster"):
        import ray

    try:
        connection = ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}. Start one with `ray start --head`."
        ) from error
    with connection:
        task: Any = ray.remote(_call_in_directory)
        shared = ray.put(function)
        submitted = (task.remote(Path.cwd(), shared, item) for item in items)
        queue = deque(islice(submitted, _QUEUED_PER_CORE * int(ray.cluster_resources().get("CPU", 1))))
        try:
            while queue:
                yield ray.get(queue.popleft())
                queue.extend(islice(submitted, 1))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise JobError(f"The cluster failed: {error} Run the command again to resume.") from error


def _call_in_directory[Item, Result](
    directory: Path, function: Callable[[Item], Result], item: Item
) -> Result:
    """Call `function` in the driver's working directory, so that relative paths resolve on every node."""
    if not directory.is_dir():
        raise InputError(
            f"{directory} does not exist on a cluster node. Work in a directory that all nodes share."
        )
    os.chdir(directory)
    return function(item)
