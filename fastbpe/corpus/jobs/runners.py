"""Running the tasks of one stage of a job: on this machine's threads, or on Ray."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbpe._documents import stores
from fastbpe._util import lazy
from fastbpe._util.messages import Lines
from fastbpe._util.progress import Progress
from fastbpe.corpus.jobs.processes import Processes, Stopped
from fastbpe.corpus.jobs.workspace import JOB, Workspace

if TYPE_CHECKING:
    import ray
else:
    ray = lazy.Module("ray")


class Worker(NamedTuple):
    """What a running task may use."""

    progress: Progress
    stop: threading.Event
    pool: Executor  # shared with the other tasks
    threads: int  # this task's share of the pool
    processes: Processes  # each of which has the job's plan

    def advance(self, amount: int, tokens: int = 0) -> None:
        if self.stop.is_set():
            raise Stopped
        self.progress.advance(amount, tokens)


class Stage(NamedTuple):
    """How to run tasks that do not depend on each other. Ray pickles it for its workers."""

    title: str
    run: Callable[[Workspace, Any, Worker], None]
    threads_each: int  # about how many threads one task keeps busy
    most_at_once: int = sys.maxsize
    on_calling_thread: bool = False


def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block that it has freed, as mallopt(3) says.

    Without this, every task's buffers are fresh pages, which cost a tenth of the job's time.
    """
    np.empty(30 << 20, np.uint8)


def run_on_threads(workspace: Workspace, stage: Stage, tasks: Sequence[Any], threads: int, progress: Progress) -> None:
    at_once = max(min(threads // stage.threads_each, len(tasks), stage.most_at_once), 1)
    stop = threading.Event()
    processes = Processes(workspace.plan)
    _keep_freed_memory()

    def run(task: Any) -> None:
        try:
            stage.run(workspace, task, Worker(progress, stop, pool, -(-threads // at_once), processes))
        except Stopped:
            pass  # whatever stopped it is reported instead
        except BaseException:
            stop.set()  # before this thread can take up the next task
            raise

    with ThreadPoolExecutor(threads) as pool, ThreadPoolExecutor(at_once) as leaders:
        try:
            if stage.on_calling_thread:
                return run(tasks[0])
            futures = [leaders.submit(run, task) for task in tasks]
            done: set[Future[None]] = set()
            while len(done) < len(futures) and not any(future.exception() for future in done):
                done = wait(futures, 0.5, FIRST_EXCEPTION).done  # on Windows, Ctrl-C does not end a wait
            for future in futures:
                if future in done:
                    future.result()
        finally:
            stop.set()
            processes.close()
            leaders.shutdown(cancel_futures=True)


def _ray_task(workspace: Workspace, stage: Stage, task: Any, threads: int) -> tuple[int, int] | Exception:
    """Our own errors come back as values: a retry would not fix them, and Ray would bury them in a traceback."""
    try:
        for path in (workspace.path(JOB), *(source.path for source in getattr(task, "sources", [])[:1])):
            if not stores.is_remote(path) and not os.path.exists(path):
                raise OSError(
                    f"A Ray worker cannot see {path}. Every node needs the inputs and the output at the same paths."
                )
        progress = Progress("", None, shown=False)
        run_on_threads(workspace, stage, [task], threads, progress)
        return progress.totals
    except (ValueError, OSError, ImportError, MemoryError) as error:
        return error


@contextlib.contextmanager
def connected_to_ray(address: str | None) -> Iterator[None]:
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise ValueError(
                f"The Ray address {address!r} has no effect, because this process is already connected to a cluster. "
                "Pass ray=True, or call ray.shutdown() first."
            )
        yield
        return
    ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    try:
        yield
    finally:
        ray.shutdown()


def run_on_ray(workspace: Workspace, stage: Stage, tasks: Sequence[Any], threads: int, progress: Progress) -> None:
    pending: list[Any] = []
    try:
        most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
        threads = max(min(threads, int(most)), 1)  # a task that fits on no node would wait for ever
        remote = ray.remote(num_cpus=threads)(_ray_task)
        shared = [ray.put(workspace), ray.put(stage)]
        pending = [remote.remote(*shared, task, threads) for task in tasks]
        while pending:
            progress.advance(0)
            finished, pending = ray.wait(pending, timeout=1)
            for result in ray.get(finished):
                if isinstance(result, Exception):
                    raise result
                progress.advance(*result)
    except ray.exceptions.RayError as error:
        remedy = "Check that every node has fastbpe and enough memory, then run the same command to resume."
        raise OSError(Lines(f"Ray gave up on a task. {remedy}", *str(error).splitlines())) from error
    finally:
        for reference in pending:
            ray.cancel(reference, force=True)
