"""Threads, forks, pickles between processes, and memory."""

import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import fresh, ours, random_texts, run_python, theirs

from fastbpe._util import cpus

MEMORY = """
        import fastbpe, numpy as np

        def megabytes(field="RssAnon"):
            with open("/proc/self/status") as file:
                return next(int(line.split()[1]) for line in file if line.startswith(field)) / 1024

        def new_words(seed, size=4_000_000):
            letters = np.random.default_rng(seed).integers(97, 126, size, np.uint8)
            return np.where(letters > 122, 32, letters).astype(np.uint8).tobytes()
"""


def test_one_encoding_shared_by_threads():
    encoding = fresh("o200k_base")
    texts = random_texts(6000, 400)
    long = "".join(texts[:1500])
    expected = theirs("o200k_base").encode_ordinary_batch([*texts, long])

    def work(seed):
        rng = random.Random(seed)
        for index in rng.sample(range(len(texts)), 300):
            assert encoding.encode(texts[index]) == expected[index]
        encoding.piece_cache_bytes = rng.choice([1 << 16, 1 << 24])
        assert encoding.encode(long) == expected[-1]
        assert encoding.encode_batch_to_numpy(texts[:2000], num_threads=3).tolist() == expected[:2000]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


def test_batch_then_fork_then_batch():
    code = """
        import os, fastbpe
        enc = fastbpe.get_encoding("gpt2")
        texts = ["some words here " * 1000] * 100
        before = enc.encode_batch_to_numpy(texts, num_threads=4).tolist()
        if (child := os.fork()) == 0:
            os._exit(enc.encode_batch_to_numpy(texts, num_threads=4).tolist() != before)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


def test_pickles_are_the_same_everywhere_and_need_nothing(tmp_path):
    write = "import fastbpe, pickle, pathlib; pathlib.Path(%r).write_bytes(pickle.dumps(fastbpe.get_encoding(%r)))"
    for seed in "12":
        run_python(write % (str(tmp_path / seed), "o200k_harmony"), PYTHONHASHSEED=seed)
    data = (tmp_path / "1").read_bytes()
    assert data == (tmp_path / "2").read_bytes() == pickle.dumps(ours("o200k_harmony"))
    assert pickle.dumps(pickle.loads(data)) == data

    read = (
        f"import pickle, pathlib; print(pickle.loads(pathlib.Path({str(tmp_path / '1')!r}).read_bytes()).encode('hi'))"
    )
    bare = dict.fromkeys(["TIKTOKEN_CACHE_DIR", "XDG_CACHE_HOME", "TMPDIR"], str(tmp_path))
    assert run_python(read, **bare) == str(theirs("o200k_harmony").encode("hi"))


@pytest.mark.parametrize("cache_megabytes", [4, 32])
def test_endless_distinct_words_take_flat_memory(cache_megabytes):
    code = f"""{MEMORY}
        enc = fastbpe.get_encoding("gpt2")
        enc.piece_cache_bytes = {cache_megabytes} << 20
        for seed in range(2):
            new_words(seed)
        start, used = megabytes(), []
        for seed in range(20):
            enc.count_batch([new_words(seed)], num_threads=1)
            used.append(megabytes() - start)
        print(max(used[:10]), max(used))
    """
    early, late = map(float, run_python(code, MALLOC_MMAP_THRESHOLD_="1000000").split())
    assert cache_megabytes / 4 < late < cache_megabytes + 1
    assert late < early + 2


def test_o200k_base_takes_under_40_megabytes(tmp_path):
    code = f"""{MEMORY}
        start = megabytes()
        enc = fastbpe.get_encoding("o200k_base")
        for first in range(0, 199_000, 1000):
            enc.piece_cache_bytes = 0
            enc.encode_ordinary(enc.decode(range(first, first + 1000)))
        print((megabytes() - start) * 2**20 / 1e6)
    """
    compiled, cached = (float(run_python(code, XDG_CACHE_HOME=str(tmp_path))) for _ in range(2))
    assert 8 < min(cached, compiled) <= max(cached, compiled) < 40


def test_running_out_of_memory():
    code = f"""{MEMORY}
        import resource
        enc = fastbpe.get_encoding("gpt2")
        words, letters, ids = "1\\n" * 40_000_000, "a" * 80_000_000, np.full(4_000_000, 35496)
        enc.encode_batch_to_numpy(["warm"])
        resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 100) << 20, resource.RLIM_INFINITY))
        for call in (
            lambda: enc.encode(words), lambda: enc.encode_batch_to_numpy([words]), lambda: enc.count(letters),
            lambda: enc.decode(ids), lambda: enc._encode_single_piece(letters),
        ):
            try:
                call()
            except MemoryError:
                print("MemoryError")
        print(enc.encode("hello"))
    """
    assert run_python(code).split() == ["MemoryError"] * 5 + ["[31373]"]


@pytest.mark.parametrize(
    ("files", "variable", "threads"),
    [
        ({}, "", 16),
        ({}, "3", 3),
        ({}, "99,2", 16),
        ({}, "many", 16),
        ({"self": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, "", 3),
        ({"self": "4:cpu,cpuacct:/x", "cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "4", 1),
        ({"self": "4:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "", 16),
    ],
)
def test_default_number_of_threads(tmp_path, monkeypatch, files, variable, threads):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(cpus, "CGROUP_ROOT", str(tmp_path))
    monkeypatch.setattr(cpus, "OWN_CGROUPS", str(tmp_path / "self"))
    monkeypatch.setattr(cpus, "_cgroup_quota", cpus._cgroup_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert cpus.default_threads() == threads


@pytest.mark.parametrize(
    "call",
    ["enc.encode(text)", "enc.count(text)", "enc.encode_with_offsets(text)", "enc.encode_batch([text])",
     "enc.encode_batch_to_numpy([text])", "enc.decode(ids)", "enc.decode(array)"],
)  # fmt: skip
def test_other_threads_run_during_a_long_call(call):
    code = f"""{MEMORY}
        import threading, time
        enc = fastbpe.get_encoding("gpt2")
        text = new_words(0, 8_000_000).decode()
        array = np.tile(enc.encode_to_numpy(text), 4)
        ids = array.tolist()
        inside, turns = False, 0

        def work():
            global inside, result
            inside = True
            result = {call}
            inside = False

        thread = threading.Thread(target=work)
        thread.start()
        while thread.is_alive():
            turns += inside
            time.sleep(0.001)
        print(turns)
    """
    # A call that kept the GIL would allow one turn before it and one after.
    assert int(run_python(code)) > 4


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("texts", ["[new_words(0)] * 100_000", "[b'a', new_words(0).replace(b' ', b'x') * 100]"])
def test_ctrl_c_stops_a_batch(texts, threads):
    # Left alone, the first would run for hours, and the second, which is one piece, for half a minute.
    code = f"""{MEMORY}
        import os, signal, threading, time
        enc = fastbpe.get_encoding("gpt2")
        texts = {texts}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        start = time.process_time()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            enc.count_batch(texts, num_threads={threads})
        except KeyboardInterrupt:
            print(time.process_time() - start < 8, enc.encode("hello"))
    """
    assert run_python(code) == "True [31373]"


def test_threads_and_encodings_that_come_and_go_leave_nothing_behind():
    code = f"""{MEMORY}
        import threading
        ranks = fastbpe.get_encoding("gpt2")._mergeable_ranks
        pattern, texts = fastbpe.get_encoding("gpt2")._pat_str, [new_words(seed, 500_000) for seed in range(16)]
        start = megabytes()
        for number in range(6):
            distinct = ranks | {{b"\\xff" * 9: 60_000 + number}}
            enc = fastbpe.Encoding("x", pat_str=pattern, mergeable_ranks=distinct, special_tokens={{}})
            threads = [threading.Thread(target=enc.count, args=(text,)) for text in texts]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            alive = megabytes() - start
            del enc, distinct
        print(alive, megabytes() - start)
    """
    alive, dropped = map(float, run_python(code, OMP_NUM_THREADS="2", MALLOC_MMAP_THRESHOLD_="100000").split())
    assert dropped < 8 < alive < 2 * 32 + 8


def test_forking_while_other_threads_work():
    code = """
        import os, pickle, threading, fastbpe
        enc, texts, stop = fastbpe.get_encoding("gpt2"), ["some words here " * 5000] * 10, False

        def work():
            twin = pickle.loads(pickle.dumps(enc))
            assert len(twin._mergeable_ranks) == 50256
            return [len(ids) for ids in enc.encode_batch_to_numpy(texts, num_threads=3)] == [15001] * 10

        def keep_working():
            while not stop:
                assert work()

        threads = [threading.Thread(target=keep_working) for _ in range(3)]
        for thread in threads:
            thread.start()
        statuses = []
        for _ in range(25):
            if (child := os.fork()) == 0:
                os._exit(not work())
            statuses.append(os.waitpid(child, 0)[1])
        stop = True
        print(set(statuses))
    """
    # Python warns of any fork in a process with threads.
    assert run_python(code, "-W", "ignore::DeprecationWarning") == "{0}"


def test_a_signal_handler_that_forks_in_the_middle_of_a_batch():
    code = f"""{MEMORY}
        import os, signal
        enc, texts, child = fastbpe.get_encoding("gpt2"), [new_words(0).replace(b" ", b"x") * 3] * 2, None

        def fork(*_):
            global child
            child = os.fork()

        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            counts = enc.count_batch(texts, num_threads=2)
        except RuntimeError:
            os._exit(child != 0 or enc.count_batch(["hello"]).tolist() != [1])
        print(os.waitpid(child, 0)[1], counts[0] == counts[1])
    """
    assert run_python(code, "-W", "ignore::DeprecationWarning") == "0 True"
