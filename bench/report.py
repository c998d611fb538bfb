"""The benchmark's tables and chart."""

from __future__ import annotations

import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from libraries import OPEN_MODELS

DOCS = Path(__file__).resolve().parent.parent / "docs"
ENCODINGS = ["o200k_base", "cl100k_base", *OPEN_MODELS]
DISTRIBUTIONS = {
    "fastbpe": "fastbpe-encoder", "fastokens": "fastokens", "gigatoken": "gigatoken", "quicktok": "quicktok-v1",
    "splintr": "splintr-rs", "tokenizers": "tokenizers", "tiktoken": "tiktoken",
}  # fmt: skip

COSTS = ["user (ms)", "system (ms)", "peak (MB)"]


class Result(NamedTuple):
    encoding: str
    title: str
    unit: str
    # Each by library.
    seconds: dict[str, float]
    user: dict[str, float]
    system: dict[str, float]
    figures: dict[str, float]
    megabytes: dict[str, float]
    failures: dict[str, str]

    def fastest_peer(self) -> str:
        return min(self.seconds.keys() - {"fastbpe"}, key=self.seconds.__getitem__, default="")

    def lead(self) -> str:
        peer = self.fastest_peer()
        return f"{self.seconds[peer] / self.seconds['fastbpe']:.2f}x" if peer and "fastbpe" in self.seconds else ""

    def costs(self, name: str) -> list[str]:
        """User time, system time and peak memory."""
        if name not in self.seconds:
            return [""] * 3
        return [f"{value:,.0f}" for value in (self.user[name] * 1e3, self.system[name] * 1e3, self.megabytes[name])]

    def cell(self, name: str, values: dict[str, float]) -> str:
        return _number(values[name]) if name in values else self.failures.get(name, "")


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def progress_line(result: Result) -> str:
    cells = (f"{name} {cell}" for name in DISTRIBUTIONS if (cell := result.cell(name, result.figures)))
    costs = "user {} ms, system {} ms, {} MB".format(*result.costs("fastbpe"))
    return f"{result.encoding}, {result.title} ({result.unit}): {result.lead()}  {', '.join(cells)}; {costs}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"(?m)^(model name|cpu family|model)\s*: (.*)$", cpu))
    name = f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})" if facts else "a CPU"
    return f"{name}, {cpu.count('processor')} cores, {platform.machine()} Linux, Python {platform.python_version()}"


def _heading(rounds: int, libraries: list[str]) -> str:
    names = [DISTRIBUTIONS.get(library, library) for library in libraries]
    return f"Medians of {rounds} runs on {_machine()}. {', '.join(f'{name} {version(name)}' for name in names)}."


def tables(results: list[Result], rounds: int, *, with_costs: bool = False) -> str:
    parts = [_heading(rounds, list(DISTRIBUTIONS))]
    sections: dict[str, list[Result]] = {}
    for result in results:
        if model := OPEN_MODELS.get(result.encoding):
            result = result._replace(title=f"{model}, {result.title}")
        sections.setdefault("Open models" if model else result.encoding, []).append(result)
    for heading, mine in sections.items():
        speed = [[f"{r.title} ({r.unit})", r.lead(), *(r.cell(n, r.figures) for n in DISTRIBUTIONS)] for r in mine]
        parts += [f"### {heading}", table(["work", "lead", *DISTRIBUTIONS], speed)]
        if with_costs:
            costs = [[r.title, *r.costs("fastbpe"), r.fastest_peer(), *r.costs(r.fastest_peer())] for r in mine]
            parts += [table(["cost to fastbpe", *COSTS, "to the fastest peer", *COSTS], costs)]
    return "\n\n".join(parts)


def draw_chart(results: list[Result], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    shown = [result for result in results if result.encoding == ENCODINGS[0] and "one core" in result.title]
    figure = Figure(figsize=(10, 2.7), layout="constrained")
    names = list(DISTRIBUTIONS)
    for axes, result in zip(figure.subplots(1, len(shown), sharex=True, sharey=True), shown, strict=True):
        colours = ["#0b6bcb" if name == "fastbpe" else "#b4bcc6" for name in names]
        bars = axes.barh(names, [result.figures.get(name, 0) for name in names], color=colours)
        labels = [f"{result.figures[n]:.0f}" if n in result.figures else result.failures[n] for n in names]
        axes.bar_label(bars, labels, padding=3, fontsize=9)
        axes.set(title=result.title.partition(": ")[2], xticks=[], xmargin=0.18, ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    figure.suptitle(f"MB/s on one core, {ENCODINGS[0]}, text seen once")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastbpe"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _rewrite_block(command: str, text: str) -> None:
    page = DOCS / "performance.md"
    start, end = f"<!-- written by {command} -->", "<!-- end -->"
    before, rest = page.read_text().split(start)
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.partition(end)[2]}")


def publish(command: str, figures: str, rounds: int, libraries: list[str], *, to_docs: bool) -> None:
    text = f"{_heading(rounds, libraries)}\n\n{figures}"
    print(text)
    if to_docs:
        _rewrite_block(command, text)


def update_docs(results: list[Result], text: str) -> None:
    _rewrite_block("make bench", text)
    draw_chart(results, DOCS / "throughput.svg")
