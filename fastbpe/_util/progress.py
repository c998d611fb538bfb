"""Progress on standard error: a bar on a terminal, and a plain line now and then anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy

if TYPE_CHECKING:
    import tqdm
else:
    tqdm = lazy.Module("tqdm")

SECONDS_BETWEEN_LINES = 30.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {figures}"


def rounded(amount: float, unit: str = "") -> str:
    """Formats an amount, as in "12.3MB" or "1.20G"."""

    return str(tqdm.tqdm.format_sizeof(amount, unit))


def duration(seconds: float) -> str:
    return str(tqdm.tqdm.format_interval(seconds))


class Progress:
    """Counts bytes, or the things that `counts` names. Any thread may advance it."""

    def __init__(self, title: str, total: int | None, *, shown: bool, counts: str = "") -> None:
        self._title = title
        self._total = total
        self._counts = counts
        self._shown = shown and sys.stderr is not None
        self._done = self._done_before = self._tokens = 0
        self._started = self._printed = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        if self._shown and sys.stderr.isatty():
            self._bar = tqdm.tqdm(
                desc=self._title, total=self._total, leave=False, dynamic_ncols=True, bar_format="{desc}"
            )
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def totals(self) -> tuple[int, int]:
        """The sums of `advance`'s two arguments."""
        return self._done, self._tokens

    def advance(self, amount: int, tokens: int = 0, *, earlier: bool = False) -> None:
        """Work from an `earlier` run counts towards the total, but not towards the speed."""
        with self._lock:
            self._done += amount
            self._done_before += amount * earlier
            self._tokens += tokens
            now = time.monotonic()
            if not self._shown or now - self._printed < (SECONDS_BETWEEN_LINES if self._bar is None else 0.1):
                return
            self._printed = now
            figures = self._figures(now - self._started)
            if self._bar is None:
                share = f" {100 * self._done // self._total}%" if self._total else ""
                print(f"{self._title}{share}: {figures}", file=sys.stderr, flush=True)
            else:
                self._bar.bar_format = (_BAR if self._total else "{desc} {figures}").replace("{figures}", figures)
                self._bar.n = min(self._done, self._total or self._done)
                self._bar.refresh()

    def _figures(self, seconds: float) -> str:
        speed = (self._done - self._done_before) / max(seconds, 1e-9)
        figures = [rounded(self._done, "B"), f"{speed / 1e6:.1f} MB/s"]
        if self._counts:
            figures = [f"{self._done:,} {self._counts}"]
        if self._tokens:
            figures.append(f"{rounded(self._tokens)} tokens")
        if self._total and speed:
            figures.append(f"{duration(max(self._total - self._done, 0) / speed)} left")
        return ", ".join(figures)
