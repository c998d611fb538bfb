"""Numbers with a fraction as tokenizers reads them from JSON.

Its parser rounds twice, so about a quarter of a Unigram model's scores come out one step from the nearest double.
That decides ties between tokens, as in a run of dashes.
"""

from __future__ import annotations

import math

_POWERS = [float(10**exponent) for exponent in range(309)]


def parse(text: str) -> float:
    number, _, written_exponent = text.lower().partition("e")
    whole, _, fraction = number.partition(".")
    digits = (whole + fraction).lstrip("-0")
    # Digits that do not fit 64 bits are dropped.
    kept = digits if len(digits) < 20 else digits[: 20 if int(digits[:20]) < 2**64 else 19]
    exponent = len(digits) - len(kept) - len(fraction) + (int(written_exponent[:12]) if written_exponent else 0)
    if abs(exponent) >= len(_POWERS):
        return float(text)
    value = float(int(kept or 0))
    value = value * _POWERS[exponent] if exponent >= 0 else value / _POWERS[-exponent]
    return -value if text[0] == "-" else value


def to_write(value: float) -> float:
    """Returns a number whose usual text is read as `value`."""
    below = above = value
    for _ in range(4):
        for candidate in (below, above):
            if parse(repr(candidate)) == value:
                return candidate
        below = math.nextafter(below, -math.inf)
        above = math.nextafter(above, math.inf)
    raise ValueError(f"tokenizers would not read the score {value!r} back exactly")
