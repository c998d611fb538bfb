"""Sample corpora, and readers of each token format that share no code with the product."""

import gzip
import hashlib
import itertools
import json
import random
import struct
import sys

import numpy as np
import resources
from support import run_python, theirs

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

TEXTS = [
    "Hello, world.", "two\nlines\r\nand a tab\t", "", "  spaces around  ", "naïve 中文 🦊", "<|endoftext|> spelled",
    "\ufeffa mark of its own", "line\u2028separator\x85 and \0 nul", 'a "quote" and a \\',
]  # fmt: skip


def jsonl(texts, **options):
    return "".join(json.dumps({"id": n, "text": text}, **options) + "\n" for n, text in enumerate(texts)).encode()


def documents(count, seed=0, longest=1500):
    rng = random.Random(seed)
    wholes = ["".join(resources.real_text(kind)) for kind in ("english", "code", "cjk")]
    starts = ((whole, rng.randrange(len(whole))) for whole in rng.choices(wholes, k=count))
    return [whole[start : start + rng.randrange(longest)] for whole, start in starts]


def expected(texts, name="gpt2", before=(), after=None):
    encoding = theirs(name)
    after = [encoding.eot_token] if after is None else after
    return [[*before, *encoding.encode_ordinary(text), *after] for text in texts]


def snapshot(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
    }


def _cut(ids, offsets):
    assert offsets[0] == 0 and offsets[-1] == len(ids)
    return [ids[start:end].tolist() for start, end in itertools.pairwise(offsets)]


def _offsets(path):
    offsets = np.load(path.with_name(path.name.split(".")[0] + ".offsets.npy"))
    assert offsets.dtype == "<i8"
    return offsets


def _npy(path, dtype):
    ids = np.load(path)
    assert ids.dtype == dtype
    return _cut(ids, _offsets(path))


def _bin(path, dtype):
    return _cut(np.memmap(path, dtype, "r"), _offsets(path))


def _llmc(path, dtype):
    header, ids = np.fromfile(path, "<i4", 256), np.fromfile(path, dtype, offset=1024)
    assert header.tolist() == [*{"uint16": (20240520, 1), "uint32": (20240801, 7)}[dtype], len(ids), *[0] * 253]
    return _cut(ids, _offsets(path))


def _megatron(path, dtype):
    index, ids = path.with_suffix(".idx").read_bytes(), np.fromfile(path, dtype)
    assert index[:18] == b"MMIDIDX\0\0" + struct.pack("<QB", 1, {"uint16": 8, "int32": 4}[dtype])
    count, bounds = struct.unpack("<QQ", index[18:34])
    table = struct.unpack(f"<{count}i{count}q{bounds}q", index[34:])
    offsets = list(itertools.accumulate(table[:count], initial=0))
    assert list(table[count : 2 * count]) == [offset * ids.itemsize for offset in offsets[:-1]]
    assert list(table[2 * count :]) == list(range(count + 1))
    return _cut(ids, offsets)


def _datatrove(path, dtype):
    ids = np.fromfile(path, dtype)
    name, count, _ = path.with_suffix(".ds.metadata").read_text().splitlines()
    assert name.endswith(f"|{ids.itemsize}") and int(count) == len(ids)
    return _cut(ids, [0, *np.fromfile(path.with_suffix(".ds.index"), "<u8").tolist()])


def read_shards(folder, format="npy", dtype="uint16"):
    """Each shard's documents, found by a glob as a trainer would find them."""
    read = {"npy": _npy, "bin": _bin, "llmc": _llmc, "megatron": _megatron, "datatrove": _datatrove}[format]
    return [
        read(path, dtype)
        for path in sorted(folder.glob({"npy": "*.ids.npy", "datatrove": "*.ds"}.get(format, "*.bin")))
    ]


def read_back(folder, format="npy", dtype="uint16"):
    return [document for shard in read_shards(folder, format, dtype) for document in shard]


def mixed_corpus(folder, count):
    """A file that units divide, an archive that they cannot, small files and bad records. Returns the good texts."""
    folder.mkdir()
    texts = documents(count)
    third = count // 3
    lines = jsonl(texts[:third], ensure_ascii=False).splitlines(keepends=True)
    (folder / "a.jsonl").write_bytes(b"".join(line + b"{bad\n" * (n % 97 == 5) for n, line in enumerate(lines)))
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(b"[]\n" + jsonl(texts[third : 2 * third]) + b"null\n", 1))
    for start in range(2 * third, count, 20):
        (folder / f"c{start:06}.jsonl").write_bytes(jsonl(texts[start : start + 20]))
    return texts


def deaths_survived(folder, job, events, setup=""):
    """Kills a job before each of these audit events in turn. Each time, it must resume and write the same files."""
    printed = run_python(f"""
        import itertools, os, pathlib, sys, warnings
        from fastbpe import corpus
        {setup}
        os.chdir({str(folder)!r})
        warnings.simplefilter("ignore", DeprecationWarning)  # about NumPy's threads, at a fork

        def run(out):
            {job}
            paths = pathlib.Path(out).rglob("*")
            return {{path.relative_to(out): path.is_file() and path.read_bytes() for path in paths}}

        def die_at(countdown, event, _):
            if event in {events} and not next(countdown):
                os._exit(9)

        wanted = run("whole")
        for step in itertools.count():
            if not os.fork():
                countdown = itertools.count(-step)
                sys.addaudithook(lambda *event: die_at(countdown, *event))
                run(str(step))
                os._exit(0)
            if not os.wait()[1]:
                break
            assert run(str(step)) == wanted, step
        print(step)
    """)
    return int(printed)


def memory_to_tokenize(small, large, encoding="gpt2", **options):
    """Returns the bytes by which a large input raises the peak, after a small one. Its corpus is the folder `large`."""
    code = f"""
        import re
        from fastbpe.corpus import tokenize

        for name, output in [({small!r}, "small"), ({large!r}, "large")]:
            tokenize(name, output, {encoding!r}, **{options!r})
            with open("/proc/self/status") as file:
                print(re.search(r"VmHWM:\\s*(\\d+)", file.read())[1])
        """
    before, after = map(int, run_python(code).split())
    return (after - before) * 1024
