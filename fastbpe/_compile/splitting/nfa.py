"""A tree as a graph whose choices are ordered, so that its first path to a match is the one that backtracking finds.

Every cycle in the graph reads a character.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fastbpe._compile.splitting import tree
from fastbpe._compile.splitting.budget import Budget, NoAutomaton, require
from fastbpe._compile.splitting.charsets import CharSet

MAX_NODES = 3000
FAIL, ACCEPT, READ, EITHER, OPEN, CLOSE, AHEAD, BEHIND, SEARCH_START = range(9)


class Node(NamedTuple):
    kind: int
    next: tuple[int, ...] = ()  # AHEAD has what follows it, and then its own pattern
    detail: int = 0  # READ: a bit for each class. AHEAD: 1 if negated. BEHIND: an index into `Nfa.behinds`.
    depth: int = 0  # READ: the number of atomic groups around it


class Nfa:
    def __init__(self, classes_of: Callable[[CharSet], int], budget: Budget) -> None:
        self.nodes = [Node(FAIL), Node(ACCEPT)]  # so these two kinds are also their own numbers
        self.behinds: dict[tree.Node, int] = {}  # the patterns that look-behinds ask about
        self._classes_of = classes_of
        self._budget = budget
        self._numbers: dict[Node, int] = {}
        self._built: dict[tuple[int, int, int, int], tuple[int, tree.Node]] = {}

    def add(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = self._reserve()
            self.nodes[-1] = node
        return self._numbers[node]

    def _reserve(self) -> int:
        require(len(self.nodes) < MAX_NODES)
        self.nodes.append(Node(FAIL))
        return len(self.nodes) - 1

    def build(self, node: tree.Node, if_empty: int, if_read: int, depth: int = 0) -> int:
        """Returns the entry of `node`. Where it leads depends on whether it read anything, which is how loops end."""
        self._budget.spend(4)
        key = id(node), if_empty, if_read, depth
        if key not in self._built:
            # Holding the node keeps its id from being used again.
            self._built[key] = self._build(node, if_empty, if_read, depth), node
        return self._built[key][0]

    def _build(self, node: tree.Node, if_empty: int, if_read: int, depth: int) -> int:
        if isinstance(node, CharSet):
            return self.add(Node(READ, (if_read,), self._classes_of(node), depth))
        if isinstance(node, tree.Sequence):
            for item in reversed(node.items):
                if_empty, if_read = self._both(item, if_empty, if_read, depth)
            return if_empty
        if isinstance(node, tree.Choice):
            return self.add(Node(EITHER, tuple(self.build(one, if_empty, if_read, depth) for one in node.options)))
        if isinstance(node, tree.Repeat):
            return self._repeat(node, if_empty, if_read, depth)
        if isinstance(node, tree.Group):
            return self.build(node.body, if_empty, if_read, depth)
        if isinstance(node, tree.Atomic):
            closes = self.add(Node(CLOSE, (if_empty,))), self.add(Node(CLOSE, (if_read,)))
            return self.add(Node(OPEN, (self.build(node.body, *closes, depth + 1),)))
        if isinstance(node, tree.Look):
            body = self._behind(node.body) if node.behind else self.build(node.body, ACCEPT, ACCEPT)
            return self.add(Node(AHEAD, (if_empty, body), node.negated))
        if isinstance(node, tree.SearchStart):
            return self.add(Node(SEARCH_START, (if_empty,)))
        raise NoAutomaton

    def _both(self, node: tree.Node, if_empty: int, if_read: int, depth: int) -> tuple[int, int]:
        """Returns the entries for when nothing has been read before the node, and for when something has."""
        return self.build(node, if_empty, if_read, depth), self.build(node, if_read, if_read, depth)

    def _behind(self, body: tree.Node) -> int:
        """Returns a test of whether `body` ends here, which leads to ACCEPT."""
        if isinstance(body, tree.Choice):
            return self.add(Node(EITHER, tuple(map(self._behind, body.options))))
        if isinstance(body, tree.Look):
            return self.build(body, ACCEPT, ACCEPT)
        require(not any(isinstance(part, (tree.Look, tree.Atomic, tree.SearchStart)) for part in tree.walk(body)))
        return self.add(Node(BEHIND, (ACCEPT,), self.behinds.setdefault(body, len(self.behinds))))

    def _repeat(self, node: tree.Repeat, if_empty: int, if_read: int, depth: int) -> int:
        def optional(more: int, done: int) -> Node:
            return Node(EITHER, (done, more) if node.lazy else (more, done))

        def one_more(empty: int, read: int) -> tuple[int, int]:
            if not node.counts_empty:
                return self.build(node.body, if_empty, read, depth), self.build(node.body, if_read, read, depth)
            return self._both(node.body, empty, read, depth)

        empty = if_empty
        read = if_read
        required = node.least
        if node.most is None:
            loop = self._reserve()
            again = self.build(node.body, if_read if node.empty_ends else FAIL, loop, depth)
            self.nodes[loop] = optional(again, if_read)
            empty, read = (self.build(node.body, done, loop, depth) for done in (if_empty, if_read))
            required -= 1
        for _ in range(not node.least if node.most is None else node.most - node.least):
            if node.most is not None:
                empty, read = one_more(empty, read)
            empty = self.add(optional(empty, if_empty))
            read = self.add(optional(read, if_read))
        for _ in range(required):
            empty, read = one_more(empty, read)
        return empty

    def closure(self, entries: list[int]) -> list[int]:
        """Returns the nodes that they reach without reading, each after those that it leads to."""
        order: dict[int, None] = {}
        seen: set[int] = set()
        waiting = [(entry, False) for entry in entries]
        while waiting:
            number, finished = waiting.pop()
            if finished:
                order[number] = None
            elif number not in seen:
                seen.add(number)
                waiting.append((number, True))
                if self.nodes[number].kind != READ:
                    waiting += [(following, False) for following in self.nodes[number].next]
        self._budget.spend(4 * len(order))
        return list(order)
