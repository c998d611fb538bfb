"""A GGUF file gives the ids of the tokenizer that it was converted from. tests/large compares it with llama.cpp."""

import json
import pickle
import struct

import encoder_models
import gguf_files
import pytest
import real_models
import tokenizers
from real_models import added_texts, tricky_texts
from resources import real_texts
from support import assert_same

import fastbpe

SMALL = {
    "model": "llama",
    "tokens": ["<unk>", "<s>", "</s>", "\u2581", "a", "\u2581a"],
    "scores": [0.0, 0.0, 0.0, -1.0, -2.0, -3.0],
    "token_type": [2, 3, 3, 1, 1, 1],
}


@pytest.mark.parametrize("name", gguf_files.NAMES)
def test_ids(name, tmp_path):
    encoding = fastbpe.from_file(gguf_files.convert(name, tmp_path))
    texts = [text[:2000] for text in real_texts()[::5]] + tricky_texts(added_texts(encoding), 600)
    allowed = "all" if name in gguf_files.BYTE_LEVEL or name.startswith("bert") else frozenset()
    expected = list(map(gguf_files.reference(name), texts))
    for form in (encoding, pickle.loads(pickle.dumps(encoding))):
        assert_same(texts, form.encode_batch_to_numpy(texts, allowed_special=allowed).tolist(), expected)


def test_only_the_metadata_is_read(tmp_path):
    path = gguf_files.write(tmp_path / "large.gguf", **SMALL, bos_token_id=1, add_eos_token=True, padding_token_id=0)
    with open(path, "ab") as file:
        file.truncate(40 << 30)
    encoding = fastbpe.from_file(path)
    assert encoding.model_inputs(["a", "aa"])["input_ids"].tolist() == [[1, 5, 2, 0], [1, 5, 4, 2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "rwkv"}, "model = 'rwkv' is not supported"),
        ({"model": "gpt2", "pre": "new-model", "merges": ["a a"]}, "pre = 'new-model', which is none of"),
        ({"model": "gpt2", "merges": ["a a"]}, "pre = ''"),
        ({"normalizer.nfd": True}, "normalizer.nfd"),
        ({"scores": [0.0]}, "one value for each token"),
        ({"scores": "none"}, "wrong type"),
        ({"token_type": [2, 3, 3, 1, 1, 9]}, "unknown type"),
        ({"tokens": ["<unk>", "<s>", "</s>", "a", "a", "b"]}, "listed twice"),
    ],
)
def test_what_is_not_understood_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **SMALL | changes))


def test_damaged_and_oversized_files(tmp_path):
    whole = gguf_files.write(tmp_path / "a.gguf", **SMALL).read_bytes().rstrip(b"\0")
    head, key = b"GGUF" + struct.pack("<IQQ", 3, 0, 1), struct.pack("<Q", 1) + b"k"
    for data, size, message in [
        *((whole[:length], length, "ends inside its metadata") for length in range(8, len(whole), 7)),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), 24, "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 4, 0, 0), 24, "version 4"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), 24, "no tokenizer"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 1 << 60), 1 << 36, "100,000 keys"),
        (head + struct.pack("<Q", 1 << 35), 1 << 36, "over 512 MiB"),
        (head + key + struct.pack("<IIQ", 9, 8, 1 << 33), 1 << 36, "10,000,000 values"),
        (head + key + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 100, 2000, "8 levels"),
        (head + key + struct.pack("<I", 77), 100, "type 77"),
    ]:
        with open(tmp_path / "b.gguf", "wb") as file:
            file.write(data)
            file.truncate(size)
        with pytest.raises(ValueError, match=message):
            fastbpe.from_file(tmp_path / "b.gguf")


def test_a_model_whose_scores_were_lost_is_refused(tmp_path):
    values = gguf_files.values_of("llama2")
    values["scores"] = [-1000.0] * len(values["scores"])
    with pytest.raises(ValueError, match="order of its merges was lost"):
        fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **values))


@pytest.mark.parametrize(
    ("name", "added"), [("xlmr_pieces", {"add_bos_token": True}), ("t5_pieces", {}), ("mpnet", {}), ("bert", {})]
)
def test_a_pair_has_the_template_of_the_original(name, added, tmp_path):
    encoding = fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **gguf_files.values_of(name), **added))
    expected = encoder_models.reference(name.removesuffix("_pieces"), with_template=True).encode("red", "den")
    found = encoding.model_inputs(["red"], ["den"])
    assert (found["input_ids"].tolist(), found["token_type_ids"].tolist()) == ([expected.ids], [expected.type_ids])


@pytest.mark.parametrize("unknown_kind", [gguf_files.UNKNOWN, gguf_files.CONTROL])
def test_phi_3s_fillers_and_its_tokens_that_take_white_space(unknown_kind, tmp_path):
    values = gguf_files.values_of("llama2")
    values["tokens"] += ["<|user|>", *(f"[PAD{token}]" for token in range(32001, 32054))]
    values["scores"] += [-10000.0] * 54
    values["token_type"] = [unknown_kind, *values["token_type"][1:], gguf_files.CONTROL, *[gguf_files.UNKNOWN] * 53]
    encoding = fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", "Phi 3 Mini", **values))
    reference = gguf_files.reference("llama2")
    assert encoding.encode("Hi [PAD32001] 🦊") == reference("Hi [PAD32001] 🦊")
    assert encoding.encode("<|user|>\nHi", allowed_special="all") == [32000, *reference("Hi")]


def test_gemma_4(tmp_path):
    content = json.loads(real_models.path_of("mistral_metaspace").read_text())
    content |= {
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"},
        "pre_tokenizer": None,
    }
    tokens = sorted(content["model"]["vocab"], key=content["model"]["vocab"].get)
    values = {"model": "gemma4", "tokens": tokens, "token_type": [3] * 3 + [6] * 256 + [1] * (len(tokens) - 259)}
    values |= {"merges": list(map(" ".join, content["model"]["merges"])), "scores": [-1000.0] * len(tokens)}
    encoding = fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **values, add_space_prefix=False))
    texts, reference = tricky_texts(["<s>"], 500), tokenizers.Tokenizer.from_str(json.dumps(content))
    found = [encoding.model_inputs([text], allowed_special="all")["input_ids"][0].tolist() for text in texts]
    assert_same(texts, found, [reference.encode(text).ids for text in texts])


@pytest.mark.parametrize("family", gguf_files.ALIKE)
def test_names_that_share_a_split(family, tmp_path):
    values = gguf_files.small_byte_level()
    text = "The  other's 1234567 camelCase\n\n中文!"
    expected = fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **values, pre=family)).encode(text)
    for name in gguf_files.ALIKE[family].split():
        assert fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", **values, pre=name)).encode(text) == expected
