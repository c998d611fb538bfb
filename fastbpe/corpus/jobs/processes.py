"""Worker processes, for work that holds the GIL. A thread borrows one for each call, and waits for its answer.

They are plain subprocesses. `multiprocessing` would either fork beside our threads, or import the user's script
again. A worker ends when its input does, so a job that is killed leaves none behind.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, TypeVar, cast

T = TypeVar("T")

_PROGRAM = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as module; module.serve()"
_READY = b"fastbpe is ready\n"  # it follows anything that Python's startup has printed


class Stopped(Exception):
    """The job was stopped from outside this task."""


def are_available() -> bool:
    """In a frozen application, `sys.executable` is not Python."""
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _answer(function: Callable[..., T], *arguments: Any) -> tuple[T | None, Exception | None]:
    try:
        return function(*arguments), None
    except Exception as error:
        return None, error


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job decides what Ctrl-C does
    requests = sys.stdin.buffer
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, OSError):  # the job has ended
        answers.write(b"\n" + _READY)
        answers.flush()
        shared = pickle.load(requests)
        gc.freeze()
        while True:
            function, arguments = pickle.load(requests)
            _send(answers, _answer(function, shared, *arguments))
    os._exit(0)  # flushing a broken pipe would print an error


class _Process:
    def __init__(self) -> None:
        self.popen = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # away from the terminal's Ctrl-C, even while it starts
        )
        self._requests = cast(IO[bytes], self.popen.stdin)
        self._answers = cast(IO[bytes], self.popen.stdout)

    def prepare(self, shared: bytes) -> None:
        if _READY not in self._answers:
            raise EOFError
        self._requests.write(shared)

    def call(self, request: object) -> Any:
        _send(self._requests, request)
        return pickle.load(self._answers)

    def end(self) -> None:
        self.popen.kill()
        self.popen.wait()
        for pipe in (self._requests, self._answers):
            with contextlib.suppress(OSError):
                pipe.close()


class Processes:
    """There are as many as the threads that call at once. Each is started when it is first needed."""

    def __init__(self, shared: object) -> None:
        self._shared = shared
        self._pickled = b""
        self._lock = threading.Lock()
        self._all: list[_Process] = []
        self._idle: list[_Process] = []
        self._is_closed = False

    def _borrow(self) -> tuple[_Process, bool]:
        """Returns a process, and whether it is new."""
        with self._lock:
            if self._is_closed:
                raise Stopped
            if self._idle:
                return self._idle.pop(), False
            self._all.append(_Process())
            return self._all[-1], True

    def _shared_bytes(self) -> bytes:
        with self._lock:
            self._pickled = self._pickled or pickle.dumps(self._shared, pickle.HIGHEST_PROTOCOL)
            return self._pickled

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Returns `function(shared, *arguments)`, or raises its exception."""
        process, is_new = self._borrow()
        shared = self._shared_bytes()
        try:
            if is_new:
                process.prepare(shared)
            result, error = process.call((function, arguments))
        except (EOFError, pickle.UnpicklingError, OSError, ValueError):  # the last is from a closed pipe
            if self._is_closed:
                raise Stopped from None
            process.end()
            raise OSError(
                f"A worker process ended with the status {process.popen.returncode}, perhaps for lack of memory. The "
                "finished shards are kept. Run the same command to resume, or give a smaller `num_threads`."
            ) from None
        with self._lock:
            self._idle.append(process)
        if error is not None:
            raise error
        return cast(T, result)

    def close(self) -> None:
        """A call that is under way raises Stopped."""
        with self._lock:
            self._is_closed = True
        for process in self._all:
            process.end()
