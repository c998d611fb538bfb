"""The published split patterns, each of which is a family of the native splitter with parameters."""

from typing import NamedTuple

from fastbpe._spec.steps import SPACE_MARK, Split


class SplitRules(NamedTuple):
    """Mirrors fb_rules in include/generic/rules.h."""

    family: str
    max_digits: int = 3
    whole_end_space: bool = False
    contractions: bool = True
    marks_are_letters: bool = False


GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _llama_style(digits: str, letter: str = r"\p{L}") -> str:
    word = rf"{_PREFIX}{letter}+"
    return rf"{_CONTRACTION}|{word}|{digits}| ?[^\s{letter.strip('[]')}\p{{N}}]+[\r\n]*|{_SPACES}"


def _o200k_style(contraction: str, digits: str, only: str = "", tail: str = "/") -> str:
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + only + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + only + "]"
    words = f"{_PREFIX}{upper}*{lower}+{contraction}|{_PREFIX}{upper}+{lower}*{contraction}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{tail}]*|{_SPACES}"


O200K = _o200k_style(_CONTRACTION + "?", r"\p{N}{1,3}")
LLAMA3 = _llama_style(r"\p{N}{1,3}")
QWEN2 = _llama_style(r"\p{N}")
QWEN3_5 = _llama_style(r"\p{N}", r"[\p{L}\p{M}]")
TEKKEN = _o200k_style("", r"\p{N}")
KIMI = r"[\p{Han}]+|" + _o200k_style(_CONTRACTION + "?", r"\p{N}{1,3}", r"&&[^\p{Han}]", "")
GPT2_ORIGINAL = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# To Oniguruma, {1,3}+ repeats a repetition. Every other pattern here means the same there as in tiktoken.
CL100K_PORTABLE = CL100K.replace("{1,3}+", "{1,3}")

NATIVE = {
    GPT2: SplitRules("gpt2"),
    GPT2_ORIGINAL: SplitRules("gpt2"),
    r"'s|'t|'re|'ve|'m|'ll|'d| ?[\p{L}]+| ?[\p{N}]+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": SplitRules("gpt2"),
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": SplitRules("gpt2"),
    CL100K: SplitRules("cl100k", whole_end_space=True),
    CL100K_PORTABLE: SplitRules("cl100k", whole_end_space=True),
    (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
        r"|\s*[\r\n]|\s+(?!\S)|\s+"
    ): SplitRules("cl100k"),
    LLAMA3: SplitRules("cl100k"),
    QWEN2: SplitRules("cl100k", max_digits=1),
    QWEN3_5: SplitRules("cl100k", max_digits=1, marks_are_letters=True),
    KIMI: SplitRules("kimi"),
    O200K: SplitRules("o200k"),
    TEKKEN: SplitRules("o200k", max_digits=1, contractions=False),
}

_DEEPSEEK_WORDS = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES
)
DEEPSEEK = (Split(r"\p{N}{1,3}"), Split("[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"), Split(_DEEPSEEK_WORDS))
LONE_DIGITS = (Split(None), Split(GPT2_ORIGINAL))
BEFORE_BLANKS = (Split(SPACE_MARK, "MergedWithNext"),)
WHITE_SPACE = (Split(r"\s+", "Removed"),)
BERT = (*WHITE_SPACE, Split(None, named="Punctuation"))

NATIVE_CHAINS: dict[tuple[Split, ...], SplitRules] = {
    DEEPSEEK: SplitRules("deepseek"),
    LONE_DIGITS: SplitRules("gpt2 with lone digits"),
}

BY_NAME: dict[str, str | tuple[Split, ...]] = {
    **dict.fromkeys(("gpt2", "r50k_base", "p50k_base", "p50k_edit"), GPT2),
    "cl100k_base": CL100K,
    **dict.fromkeys(("o200k_base", "o200k_harmony", "llama4"), O200K),
    **dict.fromkeys(("llama3", "glm4"), LLAMA3),
    **dict.fromkeys(("qwen2", "qwen3"), QWEN2),
    "qwen3.5": QWEN3_5,
    "tekken": TEKKEN,
    "kimi": KIMI,
    "deepseek": DEEPSEEK,
    "smollm2": LONE_DIGITS,
}


def resolve(pattern: str) -> str | tuple[Split, ...]:
    """Returns the regex that a built-in name stands for, or else the regex itself."""
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be str, not {type(pattern).__name__}.")
    # As a regex, a misspelt name would match nothing, and all text would be dropped.
    if pattern not in BY_NAME and all(character.isalnum() or character in "_-. " for character in pattern):
        raise ValueError(f"No pattern is named {pattern!r}. Give a regex, or one of: {', '.join(BY_NAME)}.")
    return BY_NAME.get(pattern, pattern)
