"""What `tokenize` writes, read back by others and by `open_corpus`."""

import io
import json
import pickle
import shutil

import numpy as np
import pytest
import resources
from corpus_files import TEXTS, documents, expected, jsonl, read_back, read_shards
from support import BYTES, custom, ours, run_command, theirs

import fastbpe
from fastbpe.cli import jobs
from fastbpe.corpus import tokenize, verify
from fastbpe.corpus.shards import layouts, manifest, writer

FORMATS = list(layouts.LAYOUTS)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(jsonl(TEXTS))
    return tmp_path / "in.jsonl"


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("name", ["gpt2", "o200k_base"])
@pytest.mark.parametrize("format", FORMATS)
def test_each_format(tmp_path, source, monkeypatch, format, name, single):
    monkeypatch.setattr(writer, "OFFSETS_AT_ONCE", 7)
    monkeypatch.setattr(layouts.megatron, "OFFSETS_AT_ONCE", 7)
    texts = [*TEXTS, "longer than a shard " * 2000, *documents(300), "lone \udc80"]
    source.write_bytes(jsonl(texts))
    summary = tokenize(source, tmp_path / "out", ours(name), format=format, shard_size=5000, single=single)

    dtype = "uint16" if name == "gpt2" else "int32" if format == "megatron" else "uint32"
    wanted = expected(texts, name, [theirs(name).eot_token], []) if format == "llmc" else expected(texts, name)
    shards = read_shards(tmp_path / "out", format, dtype)
    assert [document for shard in shards for document in shard] == wanted
    assert summary[:6] == (True, len(texts), sum(map(len, wanted)), len(shards), 0, dtype)
    assert summary.units > 1
    if single:
        assert {path.name.split(".")[0] for path in (tmp_path / "out").iterdir()} == {"tokens", "manifest"}
    else:
        assert all(sum(map(len, shard)) <= 5000 or len(shard) == 1 for shard in shards)

    corpus = fastbpe.open_corpus(tmp_path / "out")
    assert [ids.tolist() for ids in corpus] == [corpus[i].tolist() for i in range(len(corpus))] == wanted
    assert [corpus.shard(number).tolist() for number in range(corpus.n_shards)] == shards
    assert verify(tmp_path / "out", name)["tokens"] == corpus.n_tokens == summary.tokens


def test_npy_files_are_as_numpy_saves_them(tmp_path, source):
    tokenize(source, tmp_path / "out")
    for path in (tmp_path / "out").glob("*.npy"):
        saved = io.BytesIO()
        np.save(saved, np.load(path))
        assert saved.getvalue() == path.read_bytes()


@pytest.mark.parametrize(
    ("format", "top", "dtype"),
    [
        ("npy", 255, "uint8"), ("npy", 256, "uint16"), ("npy", 65_535, "uint16"), ("npy", 65_536, "uint32"),
        ("bin", 255, "uint16"), ("bin", 65_536, "uint32"), ("llmc", 65_535, "uint16"), ("llmc", 65_536, "uint32"),
        ("megatron", 65_498, "uint16"), ("megatron", 65_499, "int32"),
    ],
)  # fmt: skip
def test_the_narrowest_type(tmp_path, source, format, top, dtype):
    encoding = custom(specials={"<end>": top} if top > 255 else {})
    assert tokenize(source, tmp_path / "out", encoding, format=format, bos=None, eos=top).dtype == dtype
    assert read_back(tmp_path / "out", format, dtype) == [[*text.encode(), top] for text in TEXTS]


def test_limits_of_the_formats(tmp_path, source, monkeypatch):
    with pytest.raises(ValueError, match="megatron format cannot hold"):
        tokenize(source, tmp_path / "out", custom(specials={"<|endoftext|>": 2**31}), format="megatron")
    with pytest.raises(ValueError, match="at most 2,147,483,647 tokens"):
        tokenize(source, tmp_path / "out", format="llmc", shard_size=2**31)
    monkeypatch.setattr(layouts.Llmc, "most_tokens", 20)
    with pytest.raises(ValueError, match="Leave out `single`"):
        tokenize(source, tmp_path / "out", format="llmc", single=True, shard_size=20)


@pytest.mark.parametrize(
    ("arguments", "before", "after"),
    [
        ([], [1], [2]),
        (["--bos", "none"], [], [2]),
        (["--bos", "model"], [1], [2]),
        (["--bos", "<s>", "--eos", "none"], [1], []),
        (["--bos", "2", "--eos", "1"], [2], [1]),
    ],
)
def test_bos_and_eos(tmp_path, source, arguments, before, after):
    import sentencepiece

    model = resources.model_file("mistral_v1")
    run_command("tokenize", source, "-o", tmp_path / "out", "-e", model, "-q", *arguments)
    reference = sentencepiece.SentencePieceProcessor(str(model))
    assert read_back(tmp_path / "out") == [[*before, *reference.encode(text), *after] for text in TEXTS]


def test_special_tokens_can_be_allowed(tmp_path, source):
    run_command("tokenize", source, "-o", tmp_path / "out", "-q", "--allow-special", "--eos", "none")
    assert read_back(tmp_path / "out") == theirs("gpt2").encode_batch(TEXTS, allowed_special="all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": custom()}, "has no end-of-text token"),
        ({"bos": "model"}, "has no BOS"),
        ({"eos": 60_000}, "has no token 60000"),
        ({"eos": "</s>"}, "has no token '</s>'"),
        ({"format": "csv"}, "format must be one of"),
        ({"shard_size": 0}, "shard_size must be 1 or more"),
        ({"rank": 2, "world_size": 2}, "from 0 to 1"),
        ({"separator": ""}, "separator is empty"),
    ],
)
def test_bad_options_write_nothing(tmp_path, source, options, message):
    with pytest.raises(ValueError, match=message):
        tokenize(source, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_a_shard_with_no_tokens(tmp_path, source, format):
    source.write_bytes(jsonl(["", ""]))
    tokenize(source, tmp_path / "out", format=format, bos=None, eos=None)
    assert [ids.tolist() for ids in fastbpe.open_corpus(tmp_path / "out")] == [[], []]


def test_open_corpus(tmp_path, source):
    source.write_bytes(jsonl(map(str, range(100))))
    tokenize(source, tmp_path / "out", shard_size=1)
    corpus, wanted = pickle.loads(pickle.dumps(fastbpe.open_corpus(tmp_path / "out"))), expected(map(str, range(100)))
    assert isinstance(corpus[0], np.memmap) and not corpus[0].flags.writeable
    assert corpus[np.int64(-1)].tolist() == wanted[-1]
    assert [ids.tolist() for ids in corpus[::-3]] == wanted[::-3]
    assert ours("gpt2").decode(corpus[42]) == "42<|endoftext|>"
    with pytest.raises(IndexError, match="no document 100"):
        corpus[100]
    with pytest.raises(FileNotFoundError, match="folder that `fastbpe tokenize` wrote"):
        fastbpe.open_corpus(tmp_path)


def test_verify_lists_every_fault(tmp_path, source):
    out = tmp_path / "out"
    tokenize(source, out, shard_size=12)
    assert "verified. It has 9 documents" in run_command("verify", out)
    assert "another tokenizer (gpt2)" in run_command("verify", out, "-e", "p50k_base", status=1)
    flipped, short, missing, *_ = sorted(out.glob("*.ids.npy"))
    shutil.copy(flipped, out / "shard-00009-00000.ids.npy")
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\1")
    short.write_bytes(short.read_bytes()[:-2])
    missing.unlink()
    report = run_command("verify", out, status=1)
    for fault in (
        f"{flipped.name} has the wrong checksum",
        f"{short.name} has 1",
        f"{missing.name} is missing",
        "00009-00000.ids.npy is not in",
    ):
        assert fault in report
    for call in (lambda: fastbpe.open_corpus(out), lambda: tokenize(source, out, shard_size=12)):
        with pytest.raises(ValueError, match=short.name):
            call()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"fastbpe_corpus": 1', '"fastbpe_corpus": 3', "Upgrade fastbpe"),
        ('"fastbpe_corpus": 1', '"fastbpe_corpus": 2', "damaged"),  # that version has masks
        ('"uint16"', '"uint32"', "damaged"),
        ('"documents": 9', '"documents": 8', "damaged"),
        ('"shard-', '"../shard-', "damaged"),
        ('"shards": [', '"shards": [null, ', "damaged"),
        ("}\n", "", "damaged"),
    ],
)
def test_a_bad_manifest(tmp_path, source, old, new, message):
    tokenize(source, tmp_path / "out")
    path = tmp_path / "out" / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    for call in (verify, fastbpe.open_corpus):
        with pytest.raises(ValueError, match=message):
            call(tmp_path / "out")


def test_a_folder_of_version_1_still_opens():
    folder = resources.ROOT / "tests" / "stored" / "corpus-1"
    assert verify(folder, "gpt2") == json.loads((folder / "manifest.json").read_text())
    assert [ids.tolist() for ids in fastbpe.open_corpus(folder)] == expected(TEXTS)


def test_the_fingerprint_follows_the_ids_and_not_the_name():
    prints = [manifest.fingerprint(ours(name)) for name in ("gpt2", "r50k_base", "p50k_base", "p50k_edit")]
    assert prints[0] == prints[1] == manifest.fingerprint(pickle.loads(pickle.dumps(ours("gpt2"))))
    others = [custom(), custom(pattern="."), custom(BYTES | {b"ab": 256}), custom(specials={"a": 256})]
    assert len({*prints, *map(manifest.fingerprint, others)}) == 7


@pytest.mark.parametrize(("model", "start"), [("smollm2", "19807f61df828f7f"), ("mistral_v1", "64f262722e7e0870")])
def test_fingerprints_stay_as_version_1_stored_them(model, start):
    assert manifest.fingerprint(fastbpe.from_file(resources.model_file(model))).startswith(start)


def test_the_commands_offer_every_layout():
    assert list(jobs.FORMATS) == FORMATS
