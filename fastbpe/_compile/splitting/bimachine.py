"""A splitter as two automata, a form known as a bimachine.

The first runs backwards over the text. It turns each class into a symbol, which sums up all that matters about the
text from there on. The second runs forwards, and turns each symbol into a mark. Nothing is ever read again, so any
look-ahead takes linear time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fastbpe._compile.splitting import alphabet
from fastbpe._compile.splitting.budget import MAX_SYMBOLS, Budget, require
from fastbpe._compile.splitting.charsets import END
from fastbpe._compile.splitting.machine import Machine, explore, minimize, numbers_for, renumbered
from fastbpe._compile.splitting.stages import CONTINUE, GAP, PIECE

_IN_GAP = -1


class Bimachine(NamedTuple):
    alphabet: alphabet.Alphabet
    backward: Machine
    forward: Machine
    by_byte: bool  # it can start a piece inside a character


def smallest(machine: Bimachine, budget: Budget) -> Bimachine:
    forward, symbols = minimize(machine.forward, budget)
    backward, classes = minimize(
        Machine(machine.backward.targets, renumbered(machine.backward.outputs, symbols)), budget
    )
    require(max(*symbols, *classes) < MAX_SYMBOLS)
    starts, old_classes = machine.alphabet
    merged, _ = alphabet.numbered(zip(starts, map(classes.__getitem__, old_classes), strict=True))
    return Bimachine(merged, backward, forward, machine.by_byte)


def compose(first: Bimachine, second: Bimachine, budget: Budget) -> Bimachine:
    """Returns one machine that runs `second` on each piece of `first`.

    Going backwards, the ends of those pieces are not known yet. So a state holds the state that `second` would be in
    for each forward state of `first`.
    """
    budget.spend(2 * (len(first.alphabet.starts) + len(second.alphabet.starts)))
    letters, pairs = alphabet.joint(first.alphabet, second.alphabet)
    columns = [list(zip(*table, strict=True)) for table in first.forward]
    inner_targets, inner_outputs = (list(zip(*table, strict=True)) for table in second.backward)
    count = len(first.forward.targets)
    Pair = tuple[int, tuple[int, ...]]

    def back(state: Pair) -> Iterator[tuple[Pair, Pair]]:
        outer, inners = state
        budget.spend(len(pairs) * count // 2)
        for one, two in pairs:
            symbol, targets = first.backward.outputs[outer][one], inner_targets[two]
            after = list(map(inners.__getitem__, columns[0][symbol]))
            before = [0 if mark else targets[inner] for mark, inner in zip(columns[1][symbol], after, strict=True)]
            yield (
                (first.backward.targets[outer][one], tuple(before)),
                (symbol, tuple(map(inner_outputs[two].__getitem__, after))),
            )

    backward, symbols = explore((0, (0,) * count), back, budget)

    def forth(state: tuple[int, int]) -> Iterator[tuple[tuple[int, int], int]]:
        outer, inner = state
        targets, marks = first.forward.targets[outer], first.forward.outputs[outer]
        for symbol, inner_symbols in symbols:
            mark = marks[symbol]
            if mark == GAP or (mark == CONTINUE and inner == _IN_GAP):
                yield (targets[symbol], _IN_GAP), mark
            else:
                row = 0 if mark == PIECE else inner
                column = inner_symbols[outer]
                yield (targets[symbol], second.forward.targets[row][column]), second.forward.outputs[row][column]

    forward, marks = explore((0, 0), forth, budget)
    forward = Machine(forward.targets, renumbered(forward.outputs, marks))
    return smallest(Bimachine(letters, backward, forward, first.by_byte or second.by_byte), budget)


def equivalent(first: Bimachine, second: Bimachine, budget: Budget) -> bool:
    """Tells whether the two give the same marks on every text."""
    _, pairs = alphabet.joint(first.alphabet, second.alphabet)
    examples = first.alphabet.examples()
    pairs = [pair for pair in pairs if examples[pair[0]] < END or first.by_byte or second.by_byte]

    def back(state: tuple[int, int]) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        (targets, outputs) = first.backward
        (other_targets, other_outputs) = second.backward
        for one, two in pairs:
            yield (
                (targets[state[0]][one], other_targets[state[1]][two]),
                (outputs[state[0]][one], other_outputs[state[1]][two]),
            )

    both, symbols = explore((0, 0), back, budget)
    # For each backward state: the symbols that can stand there, each with the state that follows it in the text.
    futures: list[set[tuple[int, int]]] = [set() for _ in both.targets]
    for after, row in enumerate(zip(*both, strict=True)):
        for before, symbol in zip(*row, strict=True):
            futures[before].add((symbol, after))
    waiting = [(0, 0, future) for future in range(len(futures))]
    seen = set(waiting)
    while waiting:
        one, two, future = waiting.pop()
        budget.spend(2 * len(futures[future]))
        for symbol, after in futures[future]:
            mine, theirs = symbols[symbol]
            if first.forward.outputs[one][mine] != second.forward.outputs[two][theirs]:
                return False
            state = (first.forward.targets[one][mine], second.forward.targets[two][theirs], after)
            if state not in seen:
                seen.add(state)
                waiting.append(state)
    return True


def divisions(machine: Bimachine) -> bytes:
    """Returns 1 for each pair of classes, left and then right, where the text on each side splits as it would alone."""
    columns = [list(zip(*table, strict=True)) for table in machine.forward]
    marks = numbers_for(columns[1])
    # For each symbol, as bits: the forward states that it can lead to, and those that treat it as the first does.
    reached = [sum(1 << state for state in set(column)) for column in columns[0]]
    restarts = [
        sum(1 << state for state, move in enumerate(zip(*column, strict=True)) if move == (column[0][0], column[1][0]))
        for column in zip(*columns, strict=True)
    ]
    targets, outputs = machine.backward
    width = len(targets[0])
    table = bytearray(width * width)
    for right in range(width):
        lefts = list(range(width))
        for state, symbol in {(row[right], written[right]) for row, written in zip(targets, outputs, strict=True)}:
            lefts = [
                left
                for left in lefts
                if columns[1][symbol][0] != CONTINUE
                and targets[state][left] == targets[0][left]
                and marks[outputs[state][left]] == marks[outputs[0][left]]
                and not reached[outputs[state][left]] & ~restarts[symbol]
            ]
        for left in lefts:
            table[left * width + right] = 1
    return bytes(table)
