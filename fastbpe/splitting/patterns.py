"""The published split patterns, each of which is a family of the native splitter with parameters."""

from __future__ import annotations

from typing import NamedTuple


class SplitRules(NamedTuple):
    """Mirrors fb_rules in include/rules.h."""

    family: str
    max_digits: int = 3
    whole_end_space: bool = False
    contractions: bool = True


GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _llama_style(digits: str) -> str:
    return rf"{_CONTRACTION}|{_PREFIX}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


def _o200k_style(contraction: str, digits: str) -> str:
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    words = f"{_PREFIX}{upper}*{lower}+{contraction}|{_PREFIX}{upper}+{lower}*{contraction}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


O200K = _o200k_style(_CONTRACTION + "?", r"\p{N}{1,3}")
LLAMA3 = _llama_style(r"\p{N}{1,3}")
QWEN2 = _llama_style(r"\p{N}")
TEKKEN = _o200k_style("", r"\p{N}")

NATIVE = {
    GPT2: SplitRules("gpt2"),
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": SplitRules("gpt2"),
    r"'s|'t|'re|'ve|'m|'ll|'d| ?[\p{L}]+| ?[\p{N}]+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": SplitRules("gpt2"),
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": SplitRules("gpt2"),
    CL100K: SplitRules("cl100k", whole_end_space=True),
    (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
        r"|\s*[\r\n]|\s+(?!\S)|\s+"
    ): SplitRules("cl100k"),
    LLAMA3: SplitRules("cl100k"),
    QWEN2: SplitRules("cl100k", max_digits=1),
    O200K: SplitRules("o200k"),
    TEKKEN: SplitRules("o200k", max_digits=1, contractions=False),
}
