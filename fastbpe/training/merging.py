"""The trainers that merge pairs: BPE takes the most frequent, and WordPiece the one that most raises the likelihood."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fastbpe import _core
from fastbpe._util.progress import Progress
from fastbpe.training.assembling import Learned
from fastbpe.training.settings import Settings
from fastbpe.training.spelling import FLAG_BITS, Spelling

MOST_FREQUENT_FIRST_MET, MOST_FREQUENT, MOST_LIKELY = range(3)  # as in learner.pxi


def check_alphabet(characters: int, size: int) -> None:
    if characters > size:
        raise ValueError(
            f"The text's alphabet needs {characters:,} tokens, and the vocabulary has room for {size:,} besides its "
            f"added tokens. Raise its size by {characters - size:,} or more."
        )


def by_savings(counts: Mapping[int, int], spelling: Spelling) -> list[tuple[int, bytes]]:
    """Returns the ids that a token for each of these units would save, with its form. The best is last.

    A unit's figure is never below its count, so it gets its token before any pair that has it.
    """
    saved = {unit: count * max(len(spelling.text_of_unit(unit)) - 1, 1) for unit, count in counts.items()}
    return [(saved[unit], spelling.form_of_unit(unit)) for unit in sorted(saved, key=lambda unit: (saved[unit], -unit))]


def learn_merges(
    learner: _core.Learner,
    forms: list[bytes],
    characters: list[tuple[int, bytes]],
    size: int,
    spelling: Spelling,
    reserved: Iterable[bytes],
    settings: Settings,
) -> Learned:
    """Returns up to `size` new tokens. `forms` has the learner's symbols.

    `characters`, from `by_savings`, are symbols that have no token yet. Each competes with the merges for an id.
    """
    learned = Learned()
    taken = {*forms, *reserved}

    def accepts(left: int, right: int) -> bool:
        form = spelling.joined(forms[left], forms[right])
        is_short = len(form) <= settings.max_token_bytes or spelling.size_of(form) <= settings.max_token_bytes
        return form not in taken and is_short and len(form) < _core.TOKEN_BYTES_LIMIT

    with Progress("merging", size, shown=settings.shows_progress, counts="merges") as progress:
        while len(learned.forms) < size:
            merge = learner.next_merge(accepts)
            least = merge[2] if merge else settings.min_count
            while characters and characters[-1][0] >= least and len(learned.forms) < size:
                learned.forms.append(characters.pop()[1])
            if merge is None or len(learned.forms) == size:
                break
            pair = forms[merge[0]], forms[merge[1]]
            forms.append(spelling.joined(*pair))
            taken.add(forms[-1])
            learned.forms.append(forms[-1])
            learned.merges.append(pair)
            progress.advance(1)
    return learned


def learn(
    choice: int, pieces: _core.Pieces, size: int, spelling: Spelling, reserved: set[bytes], settings: Settings
) -> Learned:
    """Returns up to `size` tokens: the alphabet, and then the merges."""
    alphabet = spelling.required_units()
    others = {} if spelling.by_byte else pieces.units(*spelling.unit_rules)
    if not spelling.has_fallback:  # as in tokenizers, each character is also a token with no affix
        others = {unit >> FLAG_BITS << FLAG_BITS: 0 for unit in others} | others
    others = {
        unit: others[unit]
        for unit in sorted(others)
        if unit not in alphabet and spelling.form_of_unit(unit) not in reserved
    }
    units = [*alphabet, *others]
    forms = list(map(spelling.form_of_unit, units))
    first_forms = forms[: len(alphabet)] if spelling.has_fallback else list(forms)
    check_alphabet(len(first_forms), size)
    learner = _core.Learner(len(units), settings.min_count, settings.max_token_bytes, choice)
    learner.add_pieces(pieces, units, *spelling.unit_rules)
    characters = by_savings(others, spelling) if spelling.has_fallback else []
    merged = learn_merges(learner, forms, characters, size - len(first_forms), spelling, reserved, settings)
    return Learned(first_forms + merged.forms, merged.merges)
