"""The heap merge against a plain reference, and every shortcut against the heap merge."""

import random

import pytest
import resources
import tiktoken
from support import BYTES, FAMILIES, assert_same, custom, fresh, ours, random_ranks, reference_merge


def heap_merge(encoding, piece):
    return encoding._bpe_engine.vocabulary.merge(piece, window=len(piece))


def plainly(encoding, text):
    """Whole piece, or else the heap: no cache, lanes, cuts or windows."""
    find = encoding._bpe_engine.vocabulary.find
    pieces = encoding._bpe_engine.pieces(text)
    return [token for p in pieces for token in (heap_merge(encoding, p) if find(p) is None else [find(p)])]


def random_words(rng, ranks, alphabet, count, longest):
    tokens = [text for token in ranks if (text := token.decode(errors="ignore"))]
    return ["".join(rng.choices(rng.choice([tokens, alphabet]), k=rng.randrange(1, longest))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(60))
def test_heap_merge_equals_the_reference(seed):
    rng = random.Random(seed)
    alphabet = "abcd"[: rng.randint(1, 4)]
    ranks = random_ranks(rng, alphabet.encode(), rng.choice([5, 30, 200]))
    encoding = custom(ranks)
    pieces = [word.encode() for word in random_words(rng, ranks, alphabet, 60, 12)] + list(ranks)
    assert_same(pieces, [heap_merge(encoding, p) for p in pieces], [reference_merge(ranks, p) for p in pieces])


@pytest.mark.parametrize("seed", range(40))
def test_windows_of_any_size_equal_the_heap(seed):
    rng = random.Random(seed)
    alphabet = "abc"[: rng.randint(1, 3)]
    ranks = random_ranks(rng, alphabet.encode(), rng.choice([5, 30, 200]))
    encoding = custom(ranks)
    for word in random_words(rng, ranks, alphabet, 20, 300):
        for piece in (word.encode(), word[:3].encode() * 200 + word.encode()):
            for window in (8, 24, 60, 200):
                assert encoding._bpe_engine.vocabulary.merge(piece, window) == heap_merge(encoding, piece)


def test_a_merge_that_the_last_byte_decides():
    # Ranks fall along the piece, so pairs form from its end, and every window guesses wrong.
    piece = bytes(range(201))
    encoding = custom(BYTES | {piece[i : i + 2]: 1000 - i for i in range(200)})
    assert encoding._bpe_engine.vocabulary.merge(piece, 16) == [0, *range(999, 800, -2)] == heap_merge(encoding, piece)


@pytest.mark.parametrize("seed", range(60))
def test_lanes_cuts_and_cache_on_random_vocabularies(seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["ab", "aя", "中丮あ", "中丮国語あ한𠀀a"])
    ranks = random_ranks(rng, alphabet.encode(), rng.choice([20, 100, 400]))
    # Tokens of whole characters, which merges rarely reach, and which are also parts of longer pieces.
    for word in [*random_words(rng, ranks, alphabet, 6, 3), *rng.choices(alphabet, k=2), " "]:
        ranks.setdefault(word.encode(), len(ranks))
    encoding, reference = custom(ranks, r"\S+"), custom(ranks, r"\S+", library=tiktoken)
    texts = [" ".join(random_words(rng, ranks, alphabet, 100, longest)) for longest in (3, 8, 30, 3)]
    expected = [plainly(encoding, text) for text in texts]
    assert expected == [reference.encode(text) for text in texts]
    assert_same(texts * 2, map(encoding.encode, texts * 2), expected * 2)


@pytest.mark.parametrize("seed", range(60))
def test_tiles_on_random_vocabularies(seed):
    """Long tokens and shuffled ranks make seams where two tiles share no token."""
    rng = random.Random(seed)
    alphabet = rng.choice(["a", "ab", "abc", "aя", "abcdefgh"])
    ranks = random_ranks(rng, alphabet.encode(), rng.choice([5, 30, 200, 1000]))
    encoding = custom(ranks, r"\S+")
    texts = [" ".join(random_words(rng, ranks, alphabet, 70, longest)) for longest in (20, 150, 600)]
    assert_same(texts * 2, map(encoding.encode, texts * 2), [plainly(encoding, text) for text in texts] * 2)


def test_tiles_where_the_last_byte_decides():
    piece = "".join(map(chr, range(128)))
    encoding = custom(BYTES | {piece[i : i + 2].encode(): 1000 - i for i in range(127)}, r"(?s).+")
    texts = [piece[:size] for size in range(60, 129)]
    assert_same(texts, map(encoding.encode, texts), [heap_merge(encoding, text.encode()) for text in texts])


@pytest.mark.parametrize("cache_bytes", [1 << 16, 1 << 21, 32 << 20])
@pytest.mark.parametrize("alphabet", ["ACGT", [" ", "    ", "\t", "\n", "\r\n", "\xa0"]])
def test_long_pieces_that_come_again(alphabet, cache_bytes):
    rng, encoding = random.Random(0), fresh("o200k_base")
    encoding.piece_cache_bytes = cache_bytes
    texts = ["".join(rng.choices(alphabet, k=size)) for size in (*range(17, 400), 2000, 65_535, 65_536, 65_537)]
    texts += [text[:-1] + alphabet[0] for text in texts]
    assert_same(texts * 2, map(encoding.encode, texts * 2), [plainly(encoding, text) for text in texts] * 2)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("cache_bytes", [0, 20_000, 32 << 20])
def test_any_cache_size_on_real_text(name, cache_bytes, kernel):
    encoding = fresh(name, kernel)
    encoding.piece_cache_bytes = cache_bytes
    texts = [text for kind in resources.TEXTS for text in resources.real_text(kind)[::6]]
    expected = [plainly(encoding, text) for text in texts]
    assert_same(texts * 2, encoding.encode_batch_to_numpy(texts * 2).tolist(), expected * 2)


def test_a_cache_that_grows_and_then_overflows():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.choice([5, 9, 14, 24]))) for _ in range(150_000)]
    text = " ".join(words + words[::-1])
    encoding = fresh("gpt2")
    encoding.piece_cache_bytes = 8 << 20
    assert_same([text], encoding.encode_batch_to_numpy([text], num_threads=1).tolist(), [plainly(encoding, text)])


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    "alphabet", ["a", " ", "\n", "\0", "=", "ab", "中", "abcdefghijklmnopqrstuvwxyz", "的一是不了人我在有他龘"]
)
def test_text_that_cannot_be_split(name, alphabet):
    rng = random.Random(0)
    texts = ["".join(rng.choices(alphabet, k=size)) for size in (*range(1, 70), 2047, 2048, 2049, 5000, 60_001)]
    assert_same(texts, map(ours(name).encode, texts), [plainly(ours(name), text) for text in texts])


@pytest.mark.parametrize("spread", [1, 3, 50_000, 2**23])
def test_ids_with_gaps_or_of_32_bits(spread):
    rng = random.Random(spread)
    ranks = {token: 5 + rank * spread for token, rank in random_ranks(rng, b"abc ", 400).items()}
    specials = {"<s>": 2**32 - 1}
    encoding, reference = custom(ranks, specials=specials), custom(ranks, specials=specials, library=tiktoken)
    text = "<s>" + " ".join(random_words(rng, ranks, "abc", 500, 9))
    for _ in range(2):
        ids = encoding.encode(text, allowed_special="all")
        assert ids == reference.encode(text, allowed_special="all")
    assert encoding.decode(ids) == text
    with pytest.raises(KeyError):
        encoding.decode([4])


def test_a_byte_with_no_token_can_still_merge():
    ranks = {b"a": 0, b"ab": 1, b"": 2}
    assert custom(ranks).encode("abaab") == custom(ranks, library=tiktoken).encode("abaab") == [1, 0, 1]


@pytest.mark.parametrize("name", FAMILIES)
def test_one_piece_at_a_time(name, kernel):
    """A single miss in a call is merged without lanes."""
    words = list(dict.fromkeys(word for kind in resources.TEXTS for word in resources.real_text(kind)[0].split()))
    encoding = fresh(name, kernel)
    assert_same(words, map(encoding.encode_ordinary, words), [plainly(encoding, word) for word in words])
