"""Whether a pattern can pass from one dialect to the other."""

from __future__ import annotations

from fastbpe._compile.splitting.oniguruma_syntax import OnigurumaParser
from fastbpe._compile.splitting.rust_syntax import RustParser
from fastbpe._compile.splitting.tree import SearchStart, walk


def mean_the_same(pattern: str) -> bool:
    """Raises ValueError if either cannot read it."""
    tree = RustParser(pattern).tree
    return OnigurumaParser(pattern).tree == tree and SearchStart() not in walk(tree)
