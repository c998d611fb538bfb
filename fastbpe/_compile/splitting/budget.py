"""The limits on an automaton. They count work and not time, so a pattern compiles the same way everywhere."""

from __future__ import annotations

MAX_STATES = 1000  # in each direction
MAX_SYMBOLS = 256  # and classes; the engine holds each in a byte
CHAIN_WORK = 3_000_000  # about a second
ATTEMPT_WORK = 1_000_000


class NoAutomaton(Exception):
    """The automaton would be too large, or the pattern needs backtracking."""


def require(condition: bool) -> None:
    if not condition:
        raise NoAutomaton


class Budget:
    """Shared by the attempts at the automata of one chain."""

    def __init__(self) -> None:
        self._spent = self._limit = 0

    def attempt(self) -> Budget:
        self._limit = min(self._spent + ATTEMPT_WORK, CHAIN_WORK)
        return self

    def spend(self, work: int) -> None:
        self._spent += work
        if self._spent > self._limit:
            raise NoAutomaton
