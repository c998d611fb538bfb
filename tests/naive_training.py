"""The plain algorithm, against which the trainer is tested and fuzzed."""

import collections
import itertools


def naive_merges(words, merges, choose, join, allowed=lambda pair, count: True):
    """Counts every pair again for each merge. Returns the merges with their counts, and the words afterwards."""
    found = []
    for _ in range(merges):
        counts = collections.Counter()
        for word, count in words:
            for pair in itertools.pairwise(word):
                counts[pair] += count
        counts = {pair: count for pair, count in counts.items() if count and allowed(pair, count)}
        if not counts:
            break
        best = choose(counts)
        found.append((*best, counts[best]))
        words = [(replaced(word, best, new), count) for new in [join(*best)] for word, count in words]
    return found, [word for word, _ in words]


def replaced(word, pair, new):
    out, at = [], 0
    while at < len(word):
        matches = tuple(word[at : at + 2]) == pair
        out.append(new if matches else word[at])
        at += 1 + matches
    return out


def naive_tokens(pieces, size, min_count=1, max_token_bytes=10**9):
    tokens = [bytes([byte]) for byte in range(256)]

    def join(left, right):
        tokens.append(tokens[left] + tokens[right])
        return len(tokens) - 1

    def allowed(pair, count):
        return count >= min_count and len(tokens[pair[0]] + tokens[pair[1]]) <= max_token_bytes

    words = list(collections.Counter(pieces).items())
    naive_merges(words, size - 256, lambda counts: min(counts, key=lambda pair: (-counts[pair], pair)), join, allowed)
    return tokens
