"""Runs a function over logs on every core, in order and in bounded memory."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

from craterlog_core.batches import batches
from craterlog_core.errors import CraterlogError

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Item = TypeVar("Item")

BATCH_BYTES = 2 * 1024 * 1024
BATCH_LOGS = 500
# One process reads and one writes, and they cannot keep more workers than this busy.
MAX_WORKERS = 16

_work: Callable[[Any], Any]


def map_logs(
    work: Callable[[Item], T], logs: Iterable[Item], size_bytes: Callable[[Item], int]
) -> Iterator[T]:
    """`work` and its results must pickle. A small input never leaves this process."""
    rest = batches(logs, size_bytes, BATCH_BYTES, BATCH_LOGS)
    first = list(islice(rest, 2))
    workers = min(_cores(), MAX_WORKERS)
    if len(first) < 2 or workers < 2:
        yield from map(work, chain.from_iterable(chain(first, rest)))
    else:
        yield from _in_processes(work, chain(first, rest), workers)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _in_processes(
    work: Callable[[Item], T], todo: Iterable[list[Item]], workers: int
) -> Iterator[T]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # Forking starts at once and does not run the caller's script again, but is safe only on Linux.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (work,))
    running: deque[Future[list[T]]] = deque()
    try:
        for batch in todo:
            running.append(pool.submit(_run, batch))
            if len(running) > 3 * workers:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    except BrokenProcessPool:
        raise CraterlogError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    gc.freeze()  # or each collection would walk, and so copy, all that the fork inherited
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever after `kill -9` of their parent."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(batch: list[Any]) -> list[Any]:
    return [_work(log) for log in batch]
