"""Reading a rank file as a whole tokenizer. The file holds no pattern and no special tokens."""

from __future__ import annotations

import re

from fastbpe._formats.common import limits
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.tiktoken import published, rank_file
from fastbpe._spec import Spec
from fastbpe._spec.models import Bpe, DeferredTokens, PackedTokens

_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/=]+[ \t]+[0-9]+[ \t]*(?:[\r\n]|\Z)")


def detect(file: ModelFile) -> bool:
    return _RANK_LINE.match(file.head) is not None


def read(file: ModelFile) -> Spec:
    """Returns the whole tokenizer of a published file. For any other, the Spec has no pattern yet."""
    data = file.data
    limits.check_lines(data)
    ranks = rank_file.RankFile(file.name, data)
    if ranks.digest.hex() not in published.BY_DIGEST:
        # A published file is still that file with other line endings.
        lines = filter(None, map(bytes.strip, data.splitlines()))
        ranks = rank_file.RankFile(file.name, b"\n".join([*lines, b""]))
    if known := published.BY_DIGEST.get(ranks.digest.hex()):
        return known(ranks)
    tokens = DeferredTokens([data], lambda: PackedTokens.from_ranks(rank_file.parse_strictly(data)))
    return Spec(file.name, (), Bpe(tokens))
