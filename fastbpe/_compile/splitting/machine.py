"""A finite automaton that writes one output for each input. State 0 is the first."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from fastbpe._compile.splitting.budget import MAX_STATES, Budget, require

State = TypeVar("State", bound=Hashable)
Output = TypeVar("Output", bound=Hashable)
Table = list[tuple[int, ...]]  # by state, and then by input


class Machine(NamedTuple):
    targets: Table
    outputs: Table


def numbers_for(values: Iterable[Hashable]) -> list[int]:
    """Equal values get the same number, counting from 0 in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def explore(
    first: State, step: Callable[[State], Iterable[tuple[State, Output]]], budget: Budget
) -> tuple[Machine, list[Output]]:
    """Finds all states, given each one's next state and output for every input. Also returns the outputs, by number."""
    states = [first]
    numbers = {first: 0}
    machine = Machine([], [])
    outputs: dict[Output, int] = {}
    for state in states:
        targets, written = [], []
        for target, output in step(state):
            number = numbers.setdefault(target, len(states))
            if number == len(states):
                states.append(target)
            targets.append(number)
            written.append(outputs.setdefault(output, len(outputs)))
        budget.spend(3 * len(targets))
        require(len(states) <= MAX_STATES)
        machine.targets.append(tuple(targets))
        machine.outputs.append(tuple(written))
    return machine, list(outputs)


def renumbered(table: Table, numbers: list[int]) -> Table:
    return [tuple(map(numbers.__getitem__, row)) for row in table]


def _one_of_each(groups: list[int]) -> list[int]:
    return list({group: member for member, group in enumerate(groups)}.values())


def minimize(machine: Machine, budget: Budget) -> tuple[Machine, list[int]]:
    """Merges the states that behave alike, by Moore's method, and then the inputs. Returns each input's new number."""
    groups = numbers_for(machine.outputs)
    count = 0
    while count <= max(groups):
        budget.spend(len(groups) * (3 + len(machine.targets[0]) // 4))
        count = max(groups) + 1
        targets = renumbered(machine.targets, groups)
        groups = numbers_for(zip(groups, targets, strict=True))
    rows = [[table[state] for state in _one_of_each(groups)] for table in (targets, machine.outputs)]
    inputs = numbers_for(zip(*rows[0], *rows[1], strict=True))
    kept = _one_of_each(inputs)
    return Machine(*([tuple(map(row.__getitem__, kept)) for row in table] for table in rows)), inputs
