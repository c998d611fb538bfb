"""The plain algorithms, against which the trainers are tested and fuzzed."""

import collections
import itertools
import math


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


def _rounded_up(count):
    step = 2 ** max(count.bit_length() - 7, 0)
    return -(-count // step) * step


def _fall(count, taken):
    """f(count) - f(count - taken), where f(x) is x log x."""
    count = _rounded_up(count)
    return taken * math.log(count) - ((count - taken) * math.log1p(-taken / count) if taken < count else 0)


def likelihood_gain(pair, count, symbol_counts):
    left, right = (symbol_counts[symbol] for symbol in pair)
    if pair[0] == pair[1]:
        count = min(count, left // 2)
    lost = _fall(left, 2 * count) if pair[0] == pair[1] else _fall(left, count) + _fall(right, count)
    return _fall(symbol_counts.total(), count) + count * math.log(count) - lost


def naive_wordpiece(pieces, size, min_count=1):
    """Returns each token as its bytes, with "##" before those that continue a word."""
    tokens = [prefix + bytes([byte]) for prefix in (b"", b"##") for byte in range(256)]
    words = [([piece[0], *(256 + byte for byte in piece[1:])], n) for piece, n in collections.Counter(pieces).items()]
    while len(tokens) < size:
        symbols, pairs = collections.Counter(), collections.Counter()
        for word, count in words:
            for symbol in word:
                symbols[symbol] += count
            for pair in itertools.pairwise(word):
                pairs[pair] += count
        gains = {pair: likelihood_gain(pair, count, symbols) for pair, count in pairs.items() if count >= min_count}
        if not gains:
            break
        best = min(gains, key=lambda pair: (-gains[pair], pair))
        tokens.append(tokens[best[0]] + tokens[best[1]][2:])
        words = [(replaced(word, best, len(tokens) - 1), count) for word, count in words]
    return tokens


def _naive_seeds(words):
    """The characters, and the repeated substrings that no longer one always contains."""
    counts, before, after = collections.Counter(), collections.defaultdict(set), collections.defaultdict(set)
    for word, count in words:
        for start in range(len(word)):
            for end in range(start + 1, min(start + 16, len(word)) + 1):
                counts[word[start:end]] += count
                before[word[start:end]].add(word[start - 1] if start else "")
                after[word[start:end]].add(word[end : end + 1])

    def is_seed(text):
        varies = all(len(side[text]) > 1 or "" in side[text] for side in (before, after))
        return len(text) == 1 or (counts[text] > 1 and (varies or len(text) == 16))

    return {text: float(counts[text] * len(text)) for text in counts if is_seed(text)}


def _probabilities(counts):
    total = math.fsum(counts.values())
    return {token: count / total for token, count in counts.items()}


def _naive_estimate(words, counts):
    """One step of EM. Each expected count is rounded to a 65,536th, as the trainer does to sum them in any order."""
    chances, expected = _probabilities(counts), dict.fromkeys(counts, 0)
    for word, count in words:
        ends = [[end for end in range(len(word), at, -1) if word[at:end] in chances] for at in range(len(word))]
        rest, flow = [0.0] * len(word) + [1.0], [count * 65536.0] + [0.0] * len(word)
        for at in reversed(range(len(word))):
            for end in ends[at]:
                rest[at] += chances[word[at:end]] * rest[end]
        for at in range(len(word)):
            for end in ends[at] if flow[at] >= 0.5 else ():
                amount = flow[at] * (chances[word[at:end]] * rest[end] / rest[at])
                flow[end] += amount
                expected[word[at:end]] += int(amount + 0.5)
    return {token: max(count / 65536, 0.01) for token, count in expected.items()}


def naive_unigram(pieces, size):
    """Returns each token's log-probability, for a model that has a token for every character."""
    distinct = collections.Counter(pieces).items()
    words = [(piece[at : at + 48], count) for piece, count in distinct for at in range(0, len(piece), 48)]

    def best(counts, number):
        longer = sorted((token for token in counts if len(token) > 1), key=lambda token: (-counts[token], token))
        return {token: counts[token] for token in [*(token for token in counts if len(token) == 1), *longer[:number]]}

    counts = best(_naive_seeds(words), 6 * size)
    characters = sum(len(token) == 1 for token in counts)
    while True:
        counts = _naive_estimate(words, _naive_estimate(words, counts))
        if len(counts) <= size:
            return {token: math.log(chance) for token, chance in _probabilities(counts).items()}
        counts = best(counts, max(int((len(counts) - characters) * 0.75), size - characters))
