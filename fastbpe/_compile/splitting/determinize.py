"""From a stage to its bimachine.

A backward state says, for each place in the pattern, whether matching from there succeeds on the rest of the text.
With that known, the forward automaton never guesses: it takes the first choice that will succeed, as backtracking
would in the end.

Success has levels, for the sake of atomic groups. A node's level is the number of ends that its path gets past: first
those of the groups around it, and last that of the pattern. A choice takes its first option whose level is not 0.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from fastbpe._compile.splitting import alphabet, nfa, tree
from fastbpe._compile.splitting.bimachine import Bimachine, smallest
from fastbpe._compile.splitting.budget import MAX_SYMBOLS, Budget, require
from fastbpe._compile.splitting.charsets import END, CharSet
from fastbpe._compile.splitting.machine import Machine, explore, renumbered
from fastbpe._compile.splitting.stages import CONTINUE, MATCHED, NOTHING, UNMATCHED, Stage

# A move is the index of the entry to go on from, or one of these.
ENDS, FAILS = -1, -2
Levels = tuple[int, ...]  # for each entry: a node that follows a READ
Moves = tuple[tuple[int, ...], int, int]  # from each entry; to start a match; to start one where \G holds
Symbol = tuple[tuple[int, Moves], ...] | None  # for each context, the next one and the moves; None inside a character
Position = tuple[int, int, int, bool]  # the context, the entry or ENDS, what came before, and whether \G holds


def _contexts(
    behinds: list[tree.Node], classes_of: Callable[[CharSet], int], width: int, budget: Budget
) -> tuple[list[tuple[int, ...]], list[frozenset[int]]]:
    """Returns a forward automaton for the look-behinds: its targets, and for each state those that hold there."""
    graph = nfa.Nfa(classes_of, budget)
    ends = [graph.add(nfa.Node(nfa.BEHIND, (), index)) for index in range(len(behinds))]
    starts = [graph.build(body, end, end) for body, end in zip(behinds, ends, strict=True)]
    holding = []

    def step(entries: frozenset[int]) -> Iterator[tuple[frozenset[int], None]]:
        nodes = [graph.nodes[number] for number in graph.closure([*entries, *starts])]
        holding.append(frozenset(node.detail for node in nodes if node.kind == nfa.BEHIND))
        budget.spend(width * len(nodes))
        for bit in range(width):
            yield frozenset(node.next[0] for node in nodes if node.kind == nfa.READ and node.detail >> bit & 1), None

    return explore(frozenset[int](), step, budget)[0].targets, holding


class _Future:
    """Steps the levels back over one character."""

    def __init__(self, graph: nfa.Nfa, start: int, budget: Budget) -> None:
        self.graph = graph
        self.start = start
        self.budget = budget
        self.entries: dict[int, int] = {}
        waiting = [start]
        while waiting:
            reads = (graph.nodes[number] for number in graph.closure(waiting))
            found = dict.fromkeys(node.next[0] for node in reads if node.kind == nfa.READ)
            waiting = [entry for entry in found if entry not in self.entries]
            self.entries |= {entry: len(self.entries) + index for index, entry in enumerate(waiting)}
        order = [(number, graph.nodes[number]) for number in graph.closure([start, *self.entries])]
        self.reads = [(number, node) for number, node in order if node.kind == nfa.READ]
        self.others = [(number, *node[:3]) for number, node in order if node.kind > nfa.READ]
        self.cost = 8 + len(self.entries) + sum(2 + len(node.next) // 2 for _, node in order if node.kind > nfa.READ)
        self.asks_start = any(node.kind == nfa.SEARCH_START for _, node in order)
        self.step = functools.cache(self._step)

    def _evaluate(
        self, reads: tuple[tuple[int, int], ...], holding: frozenset[int], at_start: bool
    ) -> tuple[list[int], list[int]]:
        """Returns each node's level and move."""
        self.budget.spend(self.cost)
        nodes = self.graph.nodes
        levels = [0] * len(nodes)
        moves = [ENDS] * len(nodes)
        levels[nfa.ACCEPT] = 1
        for number, level in reads:
            levels[number] = level
            # A path that is not going to match is never taken, so it may as well end.
            if level > nodes[number].depth:
                moves[number] = self.entries[nodes[number].next[0]]
        for number, kind, following, detail in self.others:
            chosen = following[0]
            if kind == nfa.EITHER:
                for chosen in following:
                    if levels[chosen]:
                        break
                level = levels[chosen]
            elif kind == nfa.CLOSE:
                level = levels[chosen] + 1
            elif kind == nfa.OPEN:
                level = max(levels[chosen] - 1, 0)
            elif kind == nfa.AHEAD:
                level = levels[chosen] if levels[following[1]] != detail else 0
            else:
                level = levels[chosen] if (detail in holding if kind == nfa.BEHIND else at_start) else 0
            if level:
                levels[number] = level
                moves[number] = moves[chosen]
        return levels, moves

    def _step(self, reads: tuple[tuple[int, int], ...], holding: frozenset[int]) -> tuple[Levels, Moves]:
        """`reads` has the READ nodes that take the character, each with the level of what follows it."""
        levels, moves = self._evaluate(reads, holding, at_start=False)
        first_levels, first_moves = self._evaluate(reads, holding, True) if self.asks_start else (levels, moves)
        return tuple(map(levels.__getitem__, self.entries)), (
            tuple(map(moves.__getitem__, self.entries)),
            moves[self.start] if levels[self.start] else FAILS,
            first_moves[self.start] if first_levels[self.start] else FAILS,
        )


def _advance(stage: Stage, asks_start: bool, position: Position, symbol: Symbol) -> tuple[Position, int]:
    """Advances the search for one match after another by one character."""
    if symbol is None:
        return position, CONTINUE
    context, entry, before, at_start = position
    context, (moves, *starts) = symbol[context]
    follows_match = entry != ENDS
    if follows_match and moves[entry] != ENDS:
        return (context, moves[entry], MATCHED, False), CONTINUE
    move, mark = starts[at_start or follows_match], CONTINUE
    if move == ENDS and stage.counts_empty and not follows_match:
        move = starts[True]
        mark = stage.marks[before][MATCHED]
        before = MATCHED
    matched = MATCHED if move >= 0 else UNMATCHED
    # After an empty match a new search starts at the next character, but in Rust \G fails there.
    at_start = move == ENDS and asks_start and stage.counts_empty
    return (context, max(move, ENDS), matched, at_start), stage.marks[before][matched] or mark


def _alphabet(stage: Stage, budget: Budget) -> tuple[alphabet.Alphabet, dict[CharSet, int]]:
    """Returns the stage's alphabet, and the classes in each of its sets, as bits."""
    sets = {id(node): node for node in tree.walk(stage.tree) if isinstance(node, CharSet)}.values()
    budget.spend(sum(10 + len(characters.edges) // 50 for characters in sets))
    views = {characters: stage.view(characters) for characters in set(sets)}
    if stage.by_byte:
        views = {characters: alphabet.points_of_bytes(view) for characters, view in views.items()}
    budget.spend(sum(256 + 2 * len(view.edges) for view in views.values()))
    letters = alphabet.alphabet_for(list(views.values()))
    examples = letters.examples()
    require(len(examples) <= MAX_SYMBOLS)
    return letters, {
        characters: sum(view.has(point) << number for number, point in enumerate(examples))
        for characters, view in views.items()
    }


def determinize(stage: Stage, budget: Budget) -> Bimachine:
    """Raises NoAutomaton if there is none within the limits."""
    letters, classes = _alphabet(stage, budget)
    skipped = [point >= END and not stage.by_byte for point in letters.examples()]
    graph = nfa.Nfa(classes.__getitem__, budget)
    future = _Future(graph, graph.build(stage.tree, nfa.ACCEPT, nfa.ACCEPT), budget)
    contexts, holding = _contexts(list(graph.behinds), classes.__getitem__, len(skipped), budget)
    readers = [
        [(number, future.entries[node.next[0]]) for number, node in future.reads if node.detail >> bit & 1]
        for bit in range(len(skipped))
    ]
    cost = len(contexts) * sum(4 + len(reads) + len(future.entries) // 8 for reads in readers)

    def back(state: tuple[Levels, ...]) -> Iterator[tuple[tuple[Levels, ...], Symbol]]:
        budget.spend(cost)
        for number, reads in enumerate(readers):
            if skipped[number]:
                yield state, None
                continue
            all_levels, symbol = [], []
            for targets, holds in zip(contexts, holding, strict=True):
                after = state[targets[number]]
                levels, moves = future.step(tuple([(read, after[at]) for read, at in reads if after[at]]), holds)
                all_levels.append(levels)
                symbol.append((targets[number], moves))
            yield tuple(all_levels), tuple(symbol)

    backward, symbols = explore(tuple(future.step((), holds)[0] for holds in holding), back, budget)
    forward, marks = explore(
        (0, ENDS, NOTHING, True),
        lambda position: [_advance(stage, future.asks_start, position, symbol) for symbol in symbols],
        budget,
    )
    forward = Machine(forward.targets, renumbered(forward.outputs, marks))
    return smallest(Bimachine(letters, backward, forward, stage.by_byte), budget)
