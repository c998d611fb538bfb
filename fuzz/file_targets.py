"""Fuzz targets for whatever reads a file. It must be refused with a ValueError, or give something that works.

A vocabulary's 256 byte tokens would crowd out the rest of an input, so the input holds a marker in their place.
"""

from __future__ import annotations

import atexit
import base64
import bz2
import contextlib
import functools
import gzip
import hashlib
import io
import itertools
import json
import lzma
import pickle
import random
import shutil
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import gguf_files
import numpy as np
import resources
import toy_models
import toy_piece_models
from engine_targets import spec_of_json, toy_spec
from support import BYTES, custom

import fastbpe
from fastbpe import _core, corpus
from fastbpe._compile import piece_models, table_cache
from fastbpe._documents import conditions, json_records
from fastbpe._documents.packed import Packed
from fastbpe._formats.tiktoken import rank_file
from fastbpe._spec import Spec, byte_level, patterns
from fastbpe._spec.steps import Normalization, Precompiled, SentencePieceRules
from fastbpe.corpus.shards.origins import OriginsFile
from fastbpe.corpus.shards.origins import write as write_origins

TEXT = "ab aab  ba\n1.<s>a é e\u0301中文中文中文ﬁ\u2581 🦊" + "ab" * 40
_FALLBACK = [f"<0x{byte:02X}>" for byte in range(256)]
_VERSION_2 = {
    "version": "2.0",
    "added_tokens": [{"id": 3, "content": "<s>", "special": True, "control": False}],
    "normalizer": {"type": "Replace", "pattern": {"Regex": {"pattern": " +", "syntax": "oniguruma"}}, "content": " "},
    "piece_normalizer": {
        "type": "Metaspace",
        "replacement": "▁",
        "prepend": "always",
        "whitespace_match": "only_space",
    },
    "pre_tokenizer": {"type": "Split", "pattern": {"String": "▁"}, "behavior": "MergedWithNext", "invert": False},
    "post_processor": {"type": "TemplateProcessing", "single": [{"seq": "A"}, {"ids": [3]}], "pair": []},
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["▁a", -1.5], ["b", -2]]},
}
_MARKERS = {
    b'"@bytes": 0': json.dumps({name: token for token, name in enumerate(byte_level.BYTE_OF_CHARACTER)})[1:-1].encode(),
    b'"@fallback": 0': json.dumps({name: token for token, name in enumerate(_FALLBACK)})[1:-1].encode(),
    b'"@tekken"': json.dumps([{"rank": n, "token_bytes": base64.b64encode(t).decode()} for t, n in BYTES.items()])[
        1:-1
    ].encode(),
    b"@ranks\n": rank_file.serialize(BYTES),
}


@functools.cache
def _scratch() -> Path:
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="fastbpe-fuzz-"))
    return Path(folder)


def _write(name: str, data: bytes) -> Path:
    for marker, content in _MARKERS.items():
        data = data.replace(marker, content, 1)
    (_scratch() / name).parent.mkdir(exist_ok=True)
    (_scratch() / name).write_bytes(data)
    return _scratch() / name


def _use(encoding: fastbpe.Encoding) -> None:
    known = [token for token in (*range(250, 330), encoding.max_token_value) if encoding._bpe_engine.has_id(token)]
    text = TEXT + encoding.decode(known)[:300]
    try:
        ids = encoding.encode(text, allowed_special="all")
    except ValueError:  # a byte may have no token
        return
    same, spans = encoding.encode_with_offsets(text, allowed_special="all")
    assert same == ids and ((spans >= 0) & (spans <= len(text))).all()
    stream = encoding.stream_decoder()
    assert stream.step(ids) + stream.flush() == encoding.decode(ids)
    with contextlib.suppress(ValueError):
        encoding.model_inputs([text, "a"], ["b", text], max_length=9, pad_id=0)
    if sum(ids) % 8 == 0:  # these take longer than all the rest
        assert pickle.loads(pickle.dumps(encoding)).encode(text, allowed_special="all") == ids
        with contextlib.suppress(ValueError):
            encoding.save(_scratch() / "saved.json")


def _load(path: Path, pattern: str | None = None) -> None:
    try:
        encoding = fastbpe.from_file(path, pattern=pattern)
    except ValueError:
        return
    _use(encoding)


def ranks(data: bytes) -> None:
    with contextlib.suppress(ValueError):
        rank_file.parse(data, "the input")
    _load(_write("ranks", data), "gpt2")


def tokenizer_json(data: bytes) -> None:
    _load(_write("model.json", data))


def tekken(data: bytes) -> None:
    _load(_write("model.json", data))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def _piece(text: str, kind: int = 1, score: float = 0) -> bytes:
    return _field(1, _field(1, text.encode()) + b"\x15" + struct.pack("<f", score) + bytes([0x18, kind]))


_BYTE_PIECES = b"".join(_piece(text, 6) for text in _FALLBACK)


def sentencepiece(data: bytes) -> None:
    _load(_write("model", _BYTE_PIECES + data))


def gguf(data: bytes) -> None:
    _load(_write("model.gguf", b"GGUF\3\0\0\0" + data))


def vocab_txt(data: bytes) -> None:
    _load(_write("wordpiece/vocab.txt", data))


def compiled_rules(data: bytes) -> None:
    """A precompiled_charsmap, as tokenizers and as sentencepiece apply it."""
    for step in (Precompiled(data), SentencePieceRules(data, ("ab",), True, False, True, True)):
        try:
            encoding = fastbpe.core.from_spec(custom()._to_spec()._replace(normalization=Normalization((step,))))
        except ValueError:
            return
        _use(encoding)


@functools.cache
def _small_rules() -> bytes:
    (_scratch() / "rules.tsv").write_text("61\t62 63\n65 301\tE9\n20 20\t\nFB01\t66 69\n")
    return toy_piece_models.compiled_rules(normalization_rule_tsv=str(_scratch() / "rules.tsv"))


def _piece_json(seed: int) -> dict[str, object]:
    with mock.patch.object(toy_piece_models, "charsmaps", lambda: [_small_rules()]):
        return toy_piece_models.random_piece_tokenizer(random.Random(seed))


@functools.cache
def _piece_spec(seed: int) -> Spec:
    return spec_of_json(_piece_json(seed))


def _gguf_seeds() -> list[bytes]:
    pieces = {"tokens": ["<unk>", "<s>", "▁", "a", "b", "ab"], "scores": [0.0] * 6, "token_type": [2, 3, 1, 1, 4, 1]}
    contents = [
        {"model": "llama", "bos_token_id": 1, **pieces},
        {"model": "t5", "precompiled_charsmap": _small_rules(), "remove_extra_whitespaces": True, **pieces},
        {
            "model": "gpt2",
            "pre": "qwen2",
            "tokens": ["a", "b", "ab", "<s>"],
            "token_type": [1, 1, 1, 3],
            "merges": ["a b"],
        },
        {"model": "bert", "tokens": ["[UNK]", "[CLS]", "[SEP]", "▁a", "b"], "token_type": [3, 3, 3, 1, 1]},
    ]
    return [gguf_files.write(_scratch() / "seed.gguf", **content).read_bytes()[8:] for content in contents]


def vocab_and_merges(data: bytes) -> None:
    """A JSON array of the files of a model's folder: a string is a file's text, and anything else its JSON."""
    names = (
        "vocab.json",
        "merges.txt",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "config.json",
        "added_tokens.json",
    )
    try:
        files = [file if isinstance(file, str) else json.dumps(file) for file in json.loads(data)]
    except (ValueError, TypeError, RecursionError):
        return
    for name, text in zip(names, itertools.chain(files, itertools.repeat("{}")), strict=False):
        _write(f"folder/{name}", text.encode(errors="surrogatepass"))
    _load(_scratch() / "folder")


def pattern(data: bytes) -> None:
    """In tiktoken's syntax, and in that of tokenizer.json."""
    source, spec = data.decode(errors="replace"), custom()._to_spec()
    for split in (source, (patterns.Split(source),)):
        with contextlib.suppress(ValueError):
            encoding = fastbpe.core.from_spec(spec._replace(pattern=split))
            assert split is source or encoding.decode(encoding.encode(TEXT[:40])) == TEXT[:40]
            encoding.encode_with_offsets(TEXT[:40])


@functools.cache
def _small_spec(number: int) -> Spec:
    extra = {b"ab": 256, b"abab" * 5: 257, b"aab": 258, b"\xe4\xb8": 259, b"ba": 260 + 10**7 * number}
    if number == 2:
        return fastbpe.from_file(_write("model", _BYTE_PIECES + seeds("sentencepiece")[0]))._to_spec()
    if number < 2:
        return custom(BYTES | extra)._to_spec()
    spec = toy_spec(number, byte_level=number % 2 == 0)
    return spec._replace(pattern=() if number % 2 else patterns.GPT2, added_tokens=())


@functools.cache
def _stored_tables(number: int) -> tuple[bytes, list[int]]:
    """The file, and the places in it that hold more than filling."""
    data = bytes(table_cache.vocabulary_for(_small_spec(number).model.tokens))
    words = struct.unpack(f"<{len(data) // 4}I", data)
    return data, [at for at in range(len(data)) if at < 128 or words[at // 4] not in (0, 2**21 - 1, 2**32 - 1)]


def tables(data: bytes) -> None:
    """Changes to compiled tables, under a right checksum. They may give any ids, but no crash."""
    number = sum(data[:1]) % 8
    (original, places), spec = _stored_tables(number), _small_spec(number)
    changed = bytearray(original)
    for way, place, value in struct.iter_unpack("<BHB", data[1 : 1 + (len(data) - 1) // 4 * 4]):
        at = (places[place % len(places)], place % 128, place * way % len(changed))[way % 3]
        if way < 128:
            changed[at] = value
        else:  # single bytes seldom add up to a marker
            struct.pack_into("<I", changed, at & ~3, (2**21 - 1, 2**22 - 1, 2**32 - 1, 256 + value)[value % 4])
    changed[:8] = struct.pack("<Q", _core.table_checksum(bytes(changed)))
    vocabulary = _core.read_vocabulary(io.BytesIO(changed), table_cache._for_this_build(spec.model.tokens.digest))
    if vocabulary is None:
        return
    with mock.patch.object(table_cache, "vocabulary_for", lambda _: vocabulary):
        encoding = fastbpe.core.from_spec(spec)
    known = list(filter(encoding._bpe_engine.has_id, range(400)))
    text = TEXT + encoding.decode(known[256:])
    for call in (
        lambda: encoding.decode(encoding.encode_ordinary(text + "ab" * 1100)),
        lambda: encoding.encode_with_offsets(text),
        lambda: encoding.count(text, limit=9),
        lambda: list(map(encoding.stream_decoder().step, known)),
        lambda: (vocabulary.ranks(), pickle.dumps(encoding)),
    ):
        with contextlib.suppress(ValueError, KeyError):
            call()


def stored_trie(data: bytes) -> None:
    """Changes to the trie and the lengths of a WordPiece or Unigram model. They may give any ids, but no crash."""

    def changed(_kind: str, _key: bytes, compute: Callable[[], tuple[Any, ...]], _store: bool) -> tuple[Any, ...]:
        trie, lengths, *rest = compute()
        whole = bytearray(trie + lengths)
        words = struct.unpack(f"<{len(whole) // 4}I", whole)
        places = [at for at in range(len(whole)) if words[at // 4] not in (0, 255, 2**32 - 1)]
        for way, place, value in struct.iter_unpack("<BHB", data[1 : 1 + (len(data) - 1) // 4 * 4]):
            whole[places[place % len(places)] if way % 4 else place % len(whole)] = value
        return bytes(whole[: len(trie)]), bytes(whole[len(trie) :]), *rest

    spec = _piece_spec(sum(data[:1]) % 16)
    with mock.patch.object(piece_models, "table_cache", wraps=table_cache, remembered=changed, MIN_STORED_TOKENS=1000):
        try:
            encoding = fastbpe.core.from_spec(spec)
        except ValueError:
            return
    text = TEXT + " ".join(token.decode() for token in spec.model.tokens.by_id().values())
    for call in (encoding.encode_ordinary, functools.partial(encoding.encode_with_offsets, allowed_special="all")):
        with contextlib.suppress(ValueError):
            call(text)


def pickled(data: bytes) -> None:
    """An Encoding's state, under a right checksum."""
    encoding = fastbpe.Encoding.__new__(fastbpe.Encoding)
    version = 1 if not data.startswith(b'{"spec"') else 3 if b'"template"' in data else 2
    try:
        encoding.__setstate__({"fastbpe_format": version, "data": data, "sha256": hashlib.sha256(data).hexdigest()})
    except ValueError:
        return
    with contextlib.suppress(ValueError, KeyError):
        encoding.decode(encoding.encode_with_offsets(TEXT, allowed_special="all")[0])
        pickle.dumps(encoding)


_READINGS = [
    {},
    {"split": "line"},
    {"separator": "\n--\n"},
    *({"input_format": kind} for kind in ("jsonl", "parquet", "csv", "arrow")),
    {"input_format": "tsv"},
    {"input_format": "tsv", "quoting": "none", "text_encoding": "cp1252"},
    *({"input_format": kind, "where": "id>=1"} for kind in ("jsonl", "parquet", "csv", "arrow")),
]
_OPERANDS = ["3", "0.1", "-1e5", "0", "9007199254740992", "en", "''", "'3'", "\ufffd", "true", "false", "null"]
_CONDITIONS = conditions.parse_conditions(
    [f"{field}{sign}{value}" for field in ("a", "a.a") for sign in ("=", "!=") for value in _OPERANDS]
) + conditions.parse_conditions([f"a{sign}{value}" for sign in ("<", "<=", ">", ">=") for value in _OPERANDS[:9]])


def documents(data: bytes) -> None:
    with contextlib.suppress(ValueError):
        options = _READINGS[sum(data[:1]) % len(_READINGS)]
        for text in itertools.islice(
            corpus.read_documents(_write("corpus", data[1:]), max_record_bytes=300, **options), 10**4
        ):
            assert len(text) <= 300


def json_conditions(data: bytes) -> int:
    """Where the engine decides a condition of `where`, Python must agree. Returns how often it decides."""
    tested = list(_CONDITIONS)
    with contextlib.suppress(ValueError):
        tested += conditions.parse_conditions([data[:40].decode(errors="surrogateescape")])
        assert conditions.parse_conditions([str(tested[-1])]) == tested[-1:]
    decided = 0
    for condition in tested if data.strip() else ():
        [verdict] = bytes(_core.judge_records(data, Packed.of([data]).offsets, (condition.for_engine(),), 2**62))
        if verdict != conditions.UNDECIDED:
            value = json_records.value_at(json.loads(data.decode(), parse_int=conditions.as_number), condition.field)
            assert condition.holds_for(value) == (verdict == conditions.KEPT), (data, condition)
            decided += 1
    return decided


def json_line(data: bytes) -> None:
    """The native scanner may give up on any line, but what it gives must be what `json` gives."""
    line = Packed.of([data])
    for field, replaces in itertools.product(("text", "doc.text", "doc.doc.text"), (False, True)):
        text, offsets, _, left = _core.extract_texts(data, line.offsets, 3, field.encode(), 2**62, False, replaces)
        if left:
            continue
        if len(bytes(offsets)) == 8:
            assert not data.strip()
            continue
        value, rest = json.loads(data.decode(), parse_int=float), field
        while rest not in value:
            outer, _, rest = rest.partition(".")
            value = value[outer]
        wanted = value[rest].encode("utf-16", "surrogatepass").decode("utf-16", "replace") if replaces else value[rest]
        assert bytes(text) == wanted.encode()


def json_array(data: bytes) -> None:
    """The lines that the scanner makes of a valid array are its items, wherever the chunks end."""
    scanner = _core.JsonArrayScanner()
    step = 1 + len(data) % 7
    lines = b"".join(scanner.lines(data[at : at + step]) for at in range(0, len(data), step))
    try:
        items = json.loads(data.decode(), parse_constant=str)
    except (ValueError, RecursionError):
        return
    assert (scanner.is_closed and not scanner.fault) == isinstance(items, list)
    if isinstance(items, list):
        assert [json.loads(line.decode(), parse_constant=str) for line in lines.split(b"\n") if line.strip()] == items


def json_outline(data: bytes) -> None:
    """For valid JSON, the commas and the depth are those of what `json` parses."""

    def outline(value: object) -> tuple[int, int]:
        if not isinstance(value, list):
            return 0, 0
        inner = [outline(item) for item in value]
        return max(len(inner) - 1, 0) + sum(commas for commas, _ in inner), 1 + max((d for _, d in inner), default=0)

    commas, depth = _core.json_outline(data)
    if depth < 100:
        with contextlib.suppress(ValueError):
            value = json.loads(data.decode(), object_pairs_hook=lambda pairs: [item for _, item in pairs])
            assert outline(value) == (commas, depth)


def json_merges(data: bytes) -> None:
    """Unless the native reader gives up, its merges are those of what `json` parses."""
    vocab = {name: token for token, name in enumerate(["a", "b", "ab", "aab", "é", "éa", " ", "a ", "", "\ufffd"])}
    if not (found := _core.find_json_merges(data)):
        return
    text = data[slice(*found)]
    if (resolved := _core.resolve_json_merges(text, vocab)) is not None:
        merges = json.loads(text.decode())
        assert (resolved, -1) == _core.resolve_merges(merges, vocab, "")
        with contextlib.suppress(ValueError, RecursionError):
            content = json.loads(data.decode())
            assert "model.merges" in content or content["model"]["merges"] == merges


def manifest(data: bytes) -> None:
    folder = _scratch() / "shards"
    if not folder.exists():
        shutil.copytree(resources.ROOT / "tests" / "stored" / "corpus-1", folder)
    _write("shards/manifest.json", data)
    with contextlib.suppress(ValueError):
        opened = fastbpe.open_corpus(folder)
        assert sum(1 for _ in opened) == len(opened)
        corpus.verify(folder)


def origins(data: bytes) -> None:
    file = OriginsFile(str(_write("manifest.origins", data)), len(data), documents=20, files=2)
    with contextlib.suppress(ValueError):
        found = file.read(3, 20)
        assert found.shape == (17, 2) and found.min() >= 0 and found[:, 0].max() < 2


def _toy_json(seed: int) -> dict[str, object]:
    content = toy_models.random_tokenizer(random.Random(seed))
    model = content["model"]
    marker, base = ("@fallback", _FALLBACK) if model["byte_fallback"] else ("@bytes", byte_level.BYTE_OF_CHARACTER)
    model["vocab"] = {marker: 0} | {
        text: token for token, text in enumerate((t for t in model["vocab"] if t not in base), 256)
    }
    return content


def _arrow() -> bytes:
    import pyarrow

    table, sink = pyarrow.table({"id": [1, 2, 3], "text": ["a", None, "b c"]}), io.BytesIO()
    with pyarrow.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table, 2)
    return sink.getvalue()


def _parquet() -> bytes:
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"text": ["a", "b"]}), file := io.BytesIO(), store_schema=False)
    return file.getvalue()


def seeds(name: str) -> list[bytes]:
    if name == "ranks":
        return [b"@ranks\nYWI= 256\nYWJh 257\r\nIGE= 300\n", b"YQ== 0\nYg== 4000000000\n= 7\n"]
    if name == "sentencepiece":
        pieces = [
            _piece("<unk>", 2),
            _piece("<s>", 3),
            _piece("b1", 4),
            *(_piece(text, 1, -len(text)) for text in ["a", "b", "▁", "é", "ab", "ba", "▁a", "aab", "éa"]),
        ]
        options = itertools.product((b"\x18\x02", b"\x18\x01"), (b"\x98\x02\x01", b""), (b"\x18\x01\x20\x00", b""))
        return [b"".join(pieces) + _field(2, kind + fallback) + _field(3, spaces) for kind, fallback, spaces in options]
    if name == "json_outline":
        return [rb'{"a,[": [1, {"b": "\\", "c": "\",]"}, []], "d": [[[]]]}']
    if name == "json_merges":
        return [rb'{"merges": [], "model": {"x": [1], "merges": ["a b", ["a", "ab"], "\u00e9 a", ["a", " "]]}}']
    if name == "json_array":
        return [b' [{"a,[": [1, {"b": "\\\\"}]},\r\n "\\",]", [], null\n]\n']
    if name == "gguf":
        return _gguf_seeds()
    if name == "vocab_txt":
        return ["[PAD]\n[UNK]\r\n[CLS]\n[SEP]\na\n##b\n##ab\né\n中\n.\n".encode()]
    if name == "compiled_rules":
        return [_small_rules()]
    if name == "pattern":
        sources = r"(?<a>.)\k<a> (?=b)a{2,}?|(?i:'s|k) [[:alpha:]--\x{61}]+ (?x)^a$#b"
        sources += r" \s+(?!\S)|\s++ [^\r\na-c&&[^b]]?\p{Zs} (?<!a)\b.|\u0061{,3}"
        return sources.encode().split()
    if name == "tables":
        return [bytes([number, way, 200, 1, 7]) for number in range(8) for way in (0, 129)]
    if name == "stored_trie":
        return [bytes([number, *change]) for number in range(16) for change in ([], [1, 200, 1, 7])]
    if name == "pickled":
        specs = [
            *map(_small_spec, range(8)),
            *map(_piece_spec, range(8)),
        ]
        return [fastbpe.core.from_spec(spec).__getstate__()["data"] for spec in specs]
    if name == "documents":
        text = b'{"text": "a\\u00e9"}\n--\n{"text": "b"}\r\n'
        zstd = b"\x28\xb5\x2f\xfd\x20" + bytes([len(text)]) + (len(text) << 3 | 1).to_bytes(3, "little") + text
        forms = (text, gzip.compress(text, mtime=0), zstd, text.decode().encode("utf-16"))
        table = b'Title\r\nid;Text\r\n1;"a ""b""\n c"\r\n;\r\n2;d'
        others = [b"\3" + lzma.compress(text), b"\3" + bz2.compress(text), b"\5" + table, b"\6" + _arrow()]
        others += [
            b'\3[{"text": "a"},\n {"text": "b"}]',
            *(way + b'id\ttext\n1\t"a\n2\tb"\n' for way in (b"\7", b"\10")),
        ]
        return [*(bytes([way]) + form for way in range(4) for form in forms), b"\4" + _parquet(), *others]
    if name == "json_conditions":
        return [b'{"a": 3.5e0}', b'{"a": {"a": "en"}, "b": null}', b"meta.score >= 3"]
    if name == "json_line":
        return [
            rb'{"a": [1, -2.5e+3, {"b": null}, [], NaN], "text":"x", "te\u0078t": "a\n\ud83e\udd8a\udc80 long enough"}',
            rb'{"doc": {"text": 1, "doc": {"text": "a"}}, "doc": {"doc.text": "b", "text": "c", "x": {}}, "doc.tex":0}',
        ]
    if name == "manifest":
        return [
            (resources.ROOT / "tests" / "stored" / one / "manifest.json").read_bytes() for one in ("corpus-1", "mix-1")
        ]
    if name == "origins":
        write_origins([np.array([(1, line + line // 7) for line in range(1, 21)])], (runs := bytearray()).extend)
        return [bytes(runs), (resources.ROOT / "tests" / "stored" / "mix-1" / "manifest.origins").read_bytes()]
    config = {"pattern": r"[a-z]+|\s|.", "default_vocab_size": 259, "default_num_special_tokens": 2, "version": "v7"}
    specials = [{"rank": 0, "token_str": "<s>"}]
    settings = {
        "tokenizer_class": "GPT2Tokenizer",
        "bos_token": "<s>",
        "added_tokens_decoder": {"259": toy_models.added_token("<x>")},
    }
    vocab = {"@bytes": 0, "ab": 256, "aab": 257, "<s>": 258}
    contents = {
        "tokenizer_json": [*map(_toy_json, range(24)), *map(_piece_json, range(24)), _VERSION_2],
        "tekken": [
            {"config": config, "vocab": ["@tekken", {"rank": 256, "token_bytes": "YWI="}], "special_tokens": specials}
        ],
        "vocab_and_merges": [
            [
                vocab,
                "#version\na b\na ab",
                settings,
                {"eos_token": {"content": "<x>"}},
                {"model_type": "qwen2"},
                {"<y>": 260},
            ]
        ],
    }
    return [json.dumps(content).encode() for content in contents[name]]


TARGETS = {
    target.__name__: target
    for target in (
        tables,
        stored_trie,
        pickled,
        tokenizer_json,
        sentencepiece,
        gguf,
        vocab_txt,
        compiled_rules,
        pattern,
        documents,
        json_line,
        json_conditions,
        vocab_and_merges,
        tekken,
        ranks,
        json_outline,
        json_merges,
        json_array,
        manifest,
        origins,
    )
}
JSON_TARGETS = ("tokenizer_json", "tekken", "vocab_and_merges", "manifest")
