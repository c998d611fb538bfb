"""The memory of a freed result is used for a later one, and never that of a result that someone still holds."""

import gc
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import custom, run_python


def letters(seed, size):
    return bytes(random.Random(seed).choices(b"abc ", k=1000)).decode() * (size // 1000)


def assert_right(batch, text):
    assert np.array_equal(batch.ids, np.frombuffer(text.encode(), np.uint8))


def test_results_that_are_held_do_not_change():
    encoding = custom()
    rng = random.Random(0)
    held = []
    for seed in range(30):
        text = letters(seed, rng.choice([10**3, 10**6, 2 * 10**6, 4 * 10**6]))
        batch = encoding.encode_batch_to_numpy([text], spans=seed % 5 == 0, num_threads=1 + seed % 2)
        assert_right(batch, text)
        if seed % 3 == 0:
            held.append((batch.ids[-500:], text[-500:]))  # only a view keeps the memory
    del encoding, batch
    gc.collect()
    assert [bytes(ids.tolist()).decode() for ids, _ in held] == [text for _, text in held]


def test_spare_blocks_shared_by_threads():
    encoding = custom()

    def encode(seed):
        text = letters(seed, 2 * 10**6)
        assert_right(encoding.encode_batch_to_numpy([text], num_threads=1), text)
        return seed

    assert list(ThreadPoolExecutor(4).map(encode, range(16))) == list(range(16))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_memory_is_reused_capped_and_given_back():
    code = """
        import gc, resource, fastbpe, numpy

        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20

        texts = ["a b c d " * 1000] * 2000  # 61 MiB of ids
        ranks = {bytes([byte]): byte for byte in range(256)}
        encoding = fastbpe.Encoding("bytes", pat_str=r"\\S+|\\s+", mergeable_ranks=ranks, special_tokens={})
        encoding.encode_batch_to_numpy(texts[:10])
        start = megabytes()
        results = [encoding.encode_batch_to_numpy(texts, dtype="uint32") for _ in range(5)]
        del results
        kept = megabytes() - start
        result = encoding.encode_batch_to_numpy(texts, dtype="uint32")
        grown = megabytes() - start - kept
        encoding.piece_cache_bytes = 0
        cleared = megabytes() - start
        del encoding
        gc.collect()
        del result
        print(kept, grown, cleared, megabytes() - start)
        """
    kept, grown, cleared, left = map(int, run_python(code).split())
    assert 50 < kept < 128 + 20
    assert grown < 20
    assert cleared < 61 + 20
    assert left < 20
