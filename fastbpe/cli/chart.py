"""The bar chart of `fastbpe compare`."""

from __future__ import annotations

import io
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy, storage
from fastbpe.cli.terminal import visible

if TYPE_CHECKING:
    import matplotlib
    from matplotlib import figure as figures
else:
    matplotlib = lazy.Module("matplotlib")
    figures = lazy.Module("matplotlib.figure")

MOST_FILES = 30
_FORMATS = ("png", "svg", "pdf")


def _format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def check(path: str) -> None:
    if _format(path) not in _FORMATS:
        raise ValueError(f"Cannot tell the image format of {path}. End the name with .png, .svg or .pdf.")
    lazy.load("matplotlib.figure")
    storage.check_output(path)


def _short(name: str) -> str:
    return visible(name if len(name) <= 40 else f"...{name[-37:]}")


def draw(files: list[tuple[str, dict[str, int]]], path: str) -> None:
    """Draws a bar for each tokenizer's count of each file."""

    names = list(files[0][1])
    thickness = 0.8 / len(names)
    # Names are text, never formulas. An SVG leaves its text to the viewer, who has more fonts.
    with (
        matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        figure = figures.Figure(figsize=(9, 1.3 + 0.24 * len(files) * (len(names) + 0.7)), layout="constrained")
        axes = figure.subplots()
        groups: list[Any] = []
        for index, name in enumerate(names):
            places = [row + thickness * (index + 0.5) - 0.4 for row in range(len(files))]
            groups.append(axes.barh(places, [tokens[name] for _, tokens in files], thickness * 0.92))
            counts = [(tokens[name], min(tokens.values())) for _, tokens in files]
            texts = [f"{count:,}" + (f"  ({count / best:.2f}x)" if count > best > 0 else "") for count, best in counts]
            axes.bar_label(groups[-1], texts, padding=4, fontsize=9)
        axes.set_yticks(range(len(files)), [_short(name) for name, _ in files])
        axes.set(xlabel="tokens (fewer is better)", xticks=[], xmargin=0.25, ylim=(len(files) - 0.5, -0.5))
        axes.set_xlim(left=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
        figure.legend(
            groups,
            [f" {_short(name)}" for name in names],
            loc="outside upper center",
            ncols=min(len(names), 3),
            frameon=False,
        )
        image = io.BytesIO()
        figure.savefig(image, format=_format(path), dpi=130)
    storage.write_output(path, image.getvalue())
    if _format(path) != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        print("The chart's font lacks some letters of the names. An .svg uses your viewer's fonts.", file=sys.stderr)
