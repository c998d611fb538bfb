"""A parsed pattern. Flags, escapes and anchors are gone, so a tree means the same whichever dialect it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fastbpe._compile.splitting.charsets import CharSet


@dataclass(frozen=True)
class Sequence:
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Choice:
    options: tuple[Node, ...]  # the first that leads to a match wins


@dataclass(frozen=True)
class Repeat:
    body: Node
    least: int
    most: int | None
    lazy: bool = False
    # With no upper limit, a round that matches no text ends the loop. Otherwise only the first round may do so.
    empty_ends: bool = True
    counts_empty: bool = True  # otherwise such a round ends any repetition, even one that is short of `least`


@dataclass(frozen=True)
class Atomic:
    body: Node


@dataclass(frozen=True)
class Look:
    body: Node
    behind: bool = False
    negated: bool = False


@dataclass(frozen=True)
class Group:
    body: Node
    number: int


@dataclass(frozen=True)
class Backreference:
    number: int


@dataclass(frozen=True)
class SearchStart:
    r"""`\G`: the position at which the search for this match began."""


Node = CharSet | Sequence | Choice | Repeat | Atomic | Look | Group | Backreference | SearchStart


def sequence(*items: Node) -> Node:
    return items[0] if len(items) == 1 else Sequence(items)


def choice(*options: Node) -> Node:
    return options[0] if len(options) == 1 else Choice(options)


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, Sequence):
            waiting += node.items
        elif isinstance(node, Choice):
            waiting += node.options
        elif isinstance(node, (Repeat, Atomic, Look, Group)):
            waiting.append(node.body)


def referred_groups(root: Node) -> set[int]:
    return {node.number for node in walk(root) if isinstance(node, Backreference)}


def may_be_empty(node: Node) -> bool:
    if isinstance(node, Sequence):
        return all(map(may_be_empty, node.items))
    if isinstance(node, Choice):
        return any(map(may_be_empty, node.options))
    if isinstance(node, (Repeat, Atomic, Group)):
        return (isinstance(node, Repeat) and not node.least) or may_be_empty(node.body)
    return not isinstance(node, CharSet)
