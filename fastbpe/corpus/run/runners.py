"""Running units of work: on this machine's threads, or as Ray tasks."""

from __future__ import annotations

import logging
import os
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy
from fastbpe._util.arguments import warn
from fastbpe._util.progress import Progress
from fastbpe.corpus import stores
from fastbpe.corpus.run.plan import Unit
from fastbpe.corpus.run.unit import THREADS_PER_READER, Stopped, UnitRun
from fastbpe.corpus.run.workspace import JOB, Checkpoint, Workspace

if TYPE_CHECKING:
    import ray
else:
    ray = lazy.Module("ray")


def run_on_threads(workspace: Workspace, units: list[Unit], threads: int, progress: Progress) -> None:
    at_once = max(min(threads // THREADS_PER_READER, len(units)), 1)
    stop = threading.Event()

    def run_unit(unit: Unit) -> None:
        try:
            UnitRun(workspace, unit, progress, stop).run(pool, -(-threads // at_once))
        except Stopped:
            pass  # whatever stopped it is reported instead
        except BaseException:
            stop.set()  # before this thread can take up the next unit
            raise

    with ThreadPoolExecutor(threads) as pool, ThreadPoolExecutor(at_once) as readers:
        if units[0].is_stream:
            return run_unit(units[0])
        try:
            runs = [readers.submit(run_unit, unit) for unit in units]
            done, _ = wait(runs, return_when=FIRST_EXCEPTION)
            for run in runs:
                if run in done:
                    run.result()
        finally:
            stop.set()
            readers.shutdown(cancel_futures=True)


def _ray_task(workspace: Workspace, unit: Unit, threads: int) -> list[Checkpoint] | Exception:
    """Our own errors come back as values: a retry would not fix them, and Ray would bury them in a traceback."""
    try:
        for path in (workspace.path(JOB), unit.sources[0].path):
            if not stores.is_remote(path) and not os.path.exists(path):
                raise OSError(
                    f"A Ray worker cannot see {path}. Every node needs the inputs and the output at the same paths."
                )
        run_on_threads(workspace, [unit], threads, Progress("", None, shown=False))
        return workspace.checkpoints(unit)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        return error


def run_on_ray(workspace: Workspace, units: list[Unit], threads: int, progress: Progress, address: str | None) -> None:
    connects = not ray.is_initialized()
    if connects:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    elif address not in (None, "auto", ray.get_runtime_context().gcs_address):
        warn(f"The Ray address {address!r} has no effect, because this process is already connected to a cluster.")
    pending: dict[Any, Unit] = {}
    try:
        most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
        threads = max(min(threads, int(most)), 1)  # a task that fits on no node would wait for ever
        task, shared = ray.remote(num_cpus=threads)(_ray_task), ray.put(workspace)
        earlier = {unit.number: checkpoints for unit, checkpoints in workspace.progress_of(units)}
        pending = {task.remote(shared, unit, threads): unit for unit in units}
        while pending:
            progress.advance(0)
            for finished in ray.wait(list(pending), timeout=1)[0]:
                unit, checkpoints = pending.pop(finished), ray.get(finished)
                if isinstance(checkpoints, Exception):
                    raise checkpoints
                before = earlier[unit.number]
                tokens = sum(
                    checkpoint.shard["tokens"] for checkpoint in checkpoints[len(before) :] if checkpoint.shard
                )
                progress.advance(unit.size - (before[-1].consumed if before else 0), tokens)
    except ray.exceptions.RayError as error:
        raise OSError(
            "Ray gave up on a task. Check that every node has fastbpe and enough memory, then run the same "
            f"command to resume.\n{error}"
        ) from error
    finally:
        for reference in pending:
            ray.cancel(reference, force=True)
        if connects:
            ray.shutdown()
