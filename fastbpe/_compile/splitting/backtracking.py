"""From a stage to a program for engine/split/backtrack.pxi, which explains each instruction.

This shares nothing with the automata but the tree, so that each can be tested against the other.
"""

from __future__ import annotations

from array import array
from typing import NamedTuple

from fastbpe._compile.splitting import tree
from fastbpe._compile.splitting.charsets import ASCII, END, CharSet
from fastbpe._compile.splitting.stages import Stage

(
    MATCH, FAIL, READ, READ_BACK, RUN, BRANCH, JUMP, SAVE, RESTORE, OPEN, CLOSE, RESET, COUNT, IF_BELOW, IF_EMPTY,
    SAME_AS, SEARCH_START,
) = range(17)  # fmt: skip
_UNLIMITED = 2**31 - 1
_ALL_BYTES = 2**256 - 1


class Program(NamedTuple):
    """Plain data, with numbers as int32."""

    code: bytes  # four numbers for each instruction
    first_bytes: bytes  # 256 for each set: 0 if no member starts with that byte, 1 if it is one, 2 if `edges` says
    edges: bytes  # those of all the sets
    edge_starts: bytes  # where each set's edges start, and then where the last end
    slots: int


class _Compiler:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.code: list[list[int]] = []
        self.sets: dict[tuple[int, CharSet], int] = {}
        self.views: dict[int, tuple[int, CharSet]] = {}
        self.firsts: dict[int, tuple[int, bool]] = {}
        referred = tree.referred_groups(stage.tree)
        self.groups = {number: 2 * index for index, number in enumerate(sorted(referred))}
        self.slots = 2 * len(referred)

    def emit(self, operation: int, first: int = 0, second: int = 0, third: int = 0) -> list[int]:
        self.code.append([operation, first, second, third])
        return self.code[-1]

    def land(self, *jumps: list[int]) -> None:
        """Points those instructions at the next one."""
        for jump in jumps:
            jump[1] = len(self.code)

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def view(self, characters: CharSet) -> tuple[int, CharSet]:
        """Returns the bytes that a member can start with, as bits, and the members that take several bytes."""
        if id(characters) not in self.views:
            view = self.stage.view(characters)
            single, wide = (view, CharSet()) if self.stage.by_byte else (view & ASCII, view & CharSet((0x80, END)))
            bits = sum((1 << end) - (1 << start) for start, end in single.ranges())
            self.views[id(characters)] = bits | (_ALL_BYTES >> 128 << 128 if wide.edges else 0), wide
        return self.views[id(characters)]

    def number_of(self, view: tuple[int, CharSet]) -> int:
        return self.sets.setdefault(view, len(self.sets))

    def first(self, node: tree.Node) -> tuple[int, bool]:
        """Returns the bytes that the node can read first, as bits, and whether it can match without reading."""
        if id(node) not in self.firsts:
            bits, empty = 0, True
            if isinstance(node, CharSet):
                bits = self.view(node)[0]
                empty = False
            elif isinstance(node, tree.Sequence):
                for more, empty in map(self.first, node.items):
                    bits |= more
                    if not empty:
                        break
            elif isinstance(node, tree.Choice):
                for more, _ in map(self.first, node.options):
                    bits |= more
                empty = any(self.first(option)[1] for option in node.options)
            elif isinstance(node, (tree.Repeat, tree.Atomic, tree.Group)):
                bits, empty = self.first(node.body)
                empty |= isinstance(node, tree.Repeat) and not node.least
            elif isinstance(node, tree.Backreference):
                bits = _ALL_BYTES
            self.firsts[id(node)] = bits, empty
        return self.firsts[id(node)]

    def branch(self, node: tree.Node, backwards: bool) -> list[int]:
        """Emits a choice point before `node`, which is skipped at once if it cannot start with the next byte."""
        bits, empty = self.first(node)
        return self.emit(BRANCH, 0, -1 if empty or backwards else self.number_of((bits, CharSet())))

    def add(self, node: tree.Node, backwards: bool) -> None:
        if isinstance(node, CharSet):
            self.emit(READ_BACK if backwards else READ, self.number_of(self.view(node)))
        elif isinstance(node, tree.Sequence):
            for item in reversed(node.items) if backwards else node.items:
                self.add(item, backwards)
        elif isinstance(node, tree.Choice):
            exits = []
            for option in node.options[:-1]:
                otherwise = self.branch(option, backwards)
                self.add(option, backwards)
                exits.append(self.emit(JUMP))
                self.land(otherwise)
            self.add(node.options[-1], backwards)
            self.land(*exits)
        elif isinstance(node, tree.Repeat):
            self.add_repeat(node, backwards)
        elif isinstance(node, tree.Atomic):
            slot = self.new_slot()
            self.emit(OPEN, slot)
            self.add(node.body, backwards)
            self.emit(CLOSE, slot)
        elif isinstance(node, tree.Look):
            self.add_look(node)
        elif isinstance(node, tree.Group) and node.number in self.groups:
            self.emit(SAVE, self.groups[node.number] + backwards)
            self.add(node.body, backwards)
            self.emit(SAVE, self.groups[node.number] + (not backwards))
        elif isinstance(node, tree.Group):
            self.add(node.body, backwards)
        elif isinstance(node, tree.Backreference):
            self.emit(SAME_AS, self.groups[node.number], self.groups[node.number] + 1, backwards)
        else:
            self.emit(SEARCH_START)

    def add_look(self, node: tree.Look) -> None:
        choices = self.new_slot()
        self.emit(OPEN, choices)
        if node.negated:
            otherwise = self.branch(node.body, node.behind)
        else:
            position = self.new_slot()
            self.emit(SAVE, position)
        self.add(node.body, node.behind)
        self.emit(CLOSE, choices)
        if node.negated:
            self.emit(FAIL)
            self.land(otherwise)
        else:
            self.emit(RESTORE, position)

    def add_repeat(self, node: tree.Repeat, backwards: bool) -> None:
        most = _UNLIMITED if node.most is None else min(node.most, _UNLIMITED)
        if isinstance(node.body, CharSet) and not node.lazy and not backwards:
            self.emit(RUN, self.number_of(self.view(node.body)), node.least, most)
            return
        rounds = self.new_slot()
        position = self.new_slot()
        checks_empty = (node.most is None or not node.counts_empty) and self.first(node.body)[1]
        counts = checks_empty or node.least or node.most not in (None, 1)
        if counts:
            self.emit(RESET, rounds)
        top = len(self.code)
        entries = [self.emit(IF_BELOW, 0, rounds, node.least)] if node.least else []
        exits = []
        if counts and node.most is not None:
            below = self.emit(IF_BELOW, 0, rounds, most)
            exits.append(self.emit(JUMP))
            self.land(below)
        if node.lazy:
            entries.append(self.emit(BRANCH, 0, -1))
            exits.append(self.emit(JUMP))
        else:
            exits.append(self.branch(node.body, backwards))
        self.land(*entries)
        if checks_empty:
            self.emit(SAVE, position)
        self.add(node.body, backwards)
        if counts:
            self.emit(COUNT, rounds)
        if checks_empty:
            self.emit(IF_EMPTY, len(self.code) + 2, position)
        if counts or node.most is None:
            self.emit(JUMP, top)
        if checks_empty and node.counts_empty:
            self.emit(IF_BELOW, top, rounds, node.least)
            if not node.empty_ends:
                exits.append(self.emit(IF_BELOW, 0, rounds, max(node.least, 1) + 1))
                self.emit(FAIL)
        self.land(*exits)


def compile_program(stage: Stage) -> Program:
    compiler = _Compiler(stage)
    compiler.add(stage.tree, backwards=False)
    compiler.emit(MATCH)
    first_bytes = bytearray()
    edges = array("i")
    starts = array("i", [0])
    for bits, wide in compiler.sets:
        flags = f"{bits:0256b}"[::-1].encode().translate(bytes.maketrans(b"01", b"\0\1"))
        first_bytes += flags[:128] + b"\2" * 128 if wide.edges else flags
        edges.extend(wide.edges)
        starts.append(len(edges))
    code = array("i", [number for instruction in compiler.code for number in instruction])
    return Program(code.tobytes(), bytes(first_bytes), edges.tobytes(), starts.tobytes(), compiler.slots)
