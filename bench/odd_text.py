"""Kinds of text that real corpora hold and that are slow to encode. Each function makes one document."""

from __future__ import annotations

import base64
import random
from collections.abc import Callable

TOTAL_BYTES = 4_000_000


def attachment(rng: random.Random) -> str:
    """As in an email, in lines of 76 characters; or as in a data URL, in one line."""
    encode = rng.choice([base64.encodebytes, base64.b64encode])
    return encode(rng.randbytes(rng.randrange(1000, 20_000))).decode()


def dna(rng: random.Random) -> str:
    return "".join(rng.choices("ACGT", k=rng.randrange(500, 20_000)))


def fasta(rng: random.Random) -> str:
    bases = dna(rng)
    return f">sequence {rng.randrange(10**6)}\n" + "".join(
        f"{bases[at : at + 60]}\n" for at in range(0, len(bases), 60)
    )


def white_space(rng: random.Random) -> str:
    """What is left of a web page when its tags are removed."""
    blanks = [" ", "  ", "    ", "\t", "\t\t", "\n", "\n\n", "\r\n", "\xa0"]
    runs = ("".join(rng.choices(blanks, k=rng.randrange(1, 120))) for _ in range(100))
    return "".join(run + rng.choice(["Home", "Next", "|", "2024", "Log in"]) for run in runs)


def documents(make: Callable[[random.Random], str]) -> list[str]:
    rng, texts, size = random.Random(0), [], 0
    while size < TOTAL_BYTES:
        texts.append(make(rng))
        size += len(texts[-1])
    return texts
