"""Loading and saving: formats, files as people keep them, damage, refusals, folders and the Hub."""

import base64
import codecs
import json
import os
import random
import shutil
import subprocess
import sys

import pytest
import real_models
import resources
import sentencepiece
import tiktoken
import tiktoken.load
import tokenizers
from real_models import MARK, ours, path_of, tricky_texts
from sentencepiece import sentencepiece_model_pb2
from support import BYTES, NAMES, assert_same, custom, random_ranks, run_python
from toy_models import BYTE_LEVEL, added_token, load, plain_tokenizer, random_tokenizer

import fastbpe
from fastbpe import cli
from fastbpe._formats.tiktoken import rank_file
from fastbpe._spec import patterns


def sample_texts(encoding):
    real = [text[:3000] for kind in resources.TEXTS for text in resources.real_text(kind)[::25]]
    return [*real, *tricky_texts(real_models.added_texts(encoding), 600), "a\n  ", "1234567"]


def assert_same_ids(encoding, encode):
    texts = sample_texts(encoding)
    assert_same(texts, encoding.encode_batch(texts, allowed_special="all"), map(encode, texts))


def encoder_of(encoding):
    return lambda text: encoding.encode(text, allowed_special="all")


# Formats


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base", "cl100k_base", "o200k_base"])
def test_openais_rank_files_are_recognised(name):
    encoding = fastbpe.from_file(resources.rank_file(name))
    assert encoding.name == name and encoding.eos_token_id == tiktoken.get_encoding(name).eot_token
    assert_same_ids(encoding, encoder_of(tiktoken.get_encoding(name)))


def test_a_rank_file_of_unknown_origin_needs_a_pattern(tmp_path):
    path, ranks = tmp_path / "mine.model", BYTES | {b"ab": 256, b"12": 257, b"": 258}
    path.write_bytes(rank_file.serialize(ranks).replace(b"\n 258", b"\n= 258"))
    with pytest.raises(ValueError, match=r"mine\.model.*Give `pattern`"):
        fastbpe.from_file(path)
    with pytest.raises(ValueError, match=r"No pattern is named 'o200k'.*o200k_base"):
        fastbpe.from_file(path, pattern="o200k")
    with pytest.raises(ValueError, match="cannot have the id 256"):
        fastbpe.from_file(path, pattern="gpt2", special_tokens={"</s>": 256})
    encoding = fastbpe.from_file(path, pattern="llama3", special_tokens={"</s>": 300})
    assert encoding.encode("ab12</s>", allowed_special="all") == [256, 257, encoding.eos_token_id] == [256, 257, 300]
    assert fastbpe.from_file(path, pattern="qwen2").encode("ab12") == [256, 49, 50]
    assert fastbpe.from_file(path, pattern="[a1-9]+|b").encode("ab12") == [97, 98, 257]


def test_a_file_rewritten_between_two_loads(tmp_path):
    for pair in ("ab", "bc"):
        assert load(plain_tokenizer([pair]), tmp_path).encode(pair) == [256]
        (tmp_path / "ranks").write_bytes(rank_file.serialize(BYTES | {pair.encode(): 256}))
        assert fastbpe.from_file(tmp_path / "ranks", pattern="gpt2").encode(pair) == [256]


def copy_pair(name, folder, *others):
    for file in ("vocab.json", "merges.txt", *others):
        shutil.copy(resources.from_hub(resources.ON_HUB[name], file), folder)


@pytest.mark.parametrize("file", ["vocab.json", "merges.txt", ""])
def test_vocab_json_with_merges_txt(file, tmp_path):
    copy_pair("gpt2", tmp_path)
    assert_same_ids(fastbpe.from_file(tmp_path / file), encoder_of(tiktoken.get_encoding("gpt2")))


def test_the_pair_takes_added_tokens_and_its_pattern_from_the_settings(tmp_path):
    copy_pair("whisper", tmp_path, "tokenizer_config.json")
    assert_same_ids(fastbpe.from_pretrained(tmp_path), real_models.reference("whisper").encode)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    assert len(fastbpe.from_pretrained(tmp_path).encode("2020")) == 4
    (tmp_path / "tokenizer_config.json").unlink()
    (tmp_path / "config.json").write_text('{"model_type": "qwen2"}')
    assert len(fastbpe.from_pretrained(tmp_path).encode("2020")) == 4
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "NovelTokenizer"}')
    (tmp_path / "config.json").unlink()
    with pytest.raises(ValueError, match=r"the model is NovelTokenizer.*pattern="):
        fastbpe.from_pretrained(tmp_path)


@pytest.mark.parametrize("merge", ["a b", ["a", "b"], [" ", "a"]])
def test_spellings_of_a_merge(merge, tmp_path):
    content = plain_tokenizer()
    content["model"]["vocab"] |= {"ab": 256, " ": 257, " a": 258}
    content["model"]["merges"] = [merge]
    expected = tokenizers.Tokenizer.from_str(json.dumps(content)).encode("ab a").ids
    assert load(content, tmp_path).encode("ab a") == expected


def test_stored_truncation_and_padding_change_nothing(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(plain_tokenizer()))
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=8)
    encoding = load(json.loads(tokenizer.to_str()), tmp_path)
    assert encoding.count_batch(["a", "a" * 20]).tolist() == [1, 20]


@pytest.mark.parametrize("in_vocabulary", [False, True])
def test_an_added_token_decodes_to_its_own_text(in_vocabulary, tmp_path):
    content = plain_tokenizer(added_tokens=[added_token("café", 256)])
    content["model"]["vocab"] |= {"café": 256} if in_vocabulary else {}
    encoding = load(content, tmp_path)
    assert encoding.encode("café") == [256] and encoding.decode([256]) == encoding.stream_decoder().step(256) == "café"


def test_a_special_token_that_merges_reach_is_still_skipped(tmp_path):
    encoding = load(plain_tokenizer(["ab"], added_tokens=[added_token("ab", 256, special=True)]), tmp_path)
    assert encoding.decode([0, 256], skip_special=True) == "!"
    assert encoding.stream_decoder(skip_special=True).step(256) == ""


VARIANTS = {
    "a byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data + b"\n\n",
    "no last newline": lambda data: data.rstrip(b"\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant, tmp_path):
    text, change = "Café 2024, 中文 <|endoftext|>", VARIANTS[variant]
    copy_pair("gpt2", tmp_path)
    for source in (tmp_path / "merges.txt", tmp_path / "vocab.json", path_of("qwen"), path_of("smollm2")):
        expected = fastbpe.from_file(source).encode(text, allowed_special="all")
        target = source if source.parent == tmp_path else tmp_path / "ANY NAME.BIN"
        target.write_bytes(change(source.read_bytes()))
        assert fastbpe.from_file(target).encode(text, allowed_special="all") == expected


# Refusals


def with_model(**changes):
    return plain_tokenizer(model=plain_tokenizer()["model"] | changes)


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (with_model(type="WordLevel"), "WordLevel"),
        (with_model(dropout=0.1), "dropout"),
        (with_model(end_of_word_suffix="</w>", byte_fallback=True), "byte_fallback"),
        (with_model(continuing_subword_prefix="##", merges=[["a", "b"]]), "does not start with '##'"),
        (
            with_model(ignore_merges=True, vocab={"ab": 0})
            | {"added_tokens": [added_token("ab", special=True, single_word=True)]},
            "single_word",
        ),
        (plain_tokenizer(normalizer={"type": "Novel"}), "Novel"),
        (plain_tokenizer(pre_tokenizer=sequence({"type": "Novel"}, BYTE_LEVEL)), "Novel"),
        (plain_tokenizer(pre_tokenizer=sequence(*[BYTE_LEVEL] * 9)), "over 8 Metaspace and ByteLevel"),
        (plain_tokenizer(post_processor={"type": "Novel"}), "Novel"),
        (plain_tokenizer(decoder={"type": "CTC"}), "CTC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unsupported_is_refused_by_name(content, named, tmp_path):
    with pytest.raises(ValueError, match=rf"toy\.json: .*{named}.* not supported"):
        load(content, tmp_path)


def test_models_that_sentencepiece_trains(tmp_path):
    lines = "\n".join(resources.real_text("english")[:20] + resources.real_text("cyrillic")[:9]).splitlines()
    usable = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}

    def train(**options):
        options = {
            "model_prefix": str(tmp_path / "m"),
            "model_type": "bpe",
            "vocab_size": 1500,
            "minloglevel": 2,
        } | options
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), **options)
        return fastbpe.from_file(tmp_path / "m.model")

    with pytest.raises(ValueError, match="the Word model is not supported"):
        train(model_type="word")
    for options in (
        {"user_defined_symbols": ["\n", MARK * 2, "the"]},
        {"split_by_whitespace": False},
        {"normalization_rule_name": "nmt_nfkc"},
        {"remove_extra_whitespaces": True},
        {"byte_fallback": False},
        {"treat_whitespace_as_suffix": True},
        {"model_type": "unigram", "user_defined_symbols": ["the"]},
    ):
        encoding = train(**usable | options)
        texts = sample_texts(encoding)
        reference = sentencepiece.SentencePieceProcessor(str(tmp_path / "m.model"))
        assert_same(texts, encoding.encode_ordinary_batch(texts), map(reference.encode, texts))


# Damage


@pytest.mark.parametrize("name", ["smollm2", "mistral_v1", "tekken", "llama3"])
def test_files_cut_short(name, tmp_path):
    data, rng = path_of(name).read_bytes(), random.Random(0)
    for size in [0, 1, 3, 16, 17, len(data) - 2, *(rng.randrange(len(data)) for _ in range(4))]:
        (tmp_path / "short").write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"Cannot load .*short: .*(truncated|empty|starts with)"):
            fastbpe.from_file(tmp_path / "short")


def test_merges_cut_short_or_missing(tmp_path):
    copy_pair("gpt2", tmp_path)
    lines = (tmp_path / "merges.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "merges.txt").write_bytes(b"".join(lines[:-1]))
    with pytest.raises(ValueError, match=r"merges\.txt, no merge gives the token 'Ġgazed'.*truncated"):
        fastbpe.from_file(tmp_path / "vocab.json")
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(ValueError, match=r"merges\.txt is missing"):
        fastbpe.from_file(tmp_path / "vocab.json")


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>404</title>", "starts with b'<!DOCTYPE"),
        (b'{"model_max_length": 1024}', "holds no vocabulary"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"YQ== 0\nY*g== 1\n", "line 2"),
        (b"YQ== 0\nYQ== 1\n", "line 2"),
        (json.dumps(with_model(vocab={"a": 0, "b": 0})).encode(), "both have the id 0"),
        (json.dumps(with_model(vocab={"a": -1})).encode(), "has the id -1"),
        (json.dumps(with_model(vocab={"\ud800": 0})).encode(), "lone surrogate"),
        (json.dumps(with_model(merges=["a b"])).encode(), "merge 1, 'a b', needs the token 'ab'"),
        (json.dumps(with_model(merges=["a b c"])).encode(), "merge 1 is not a pair"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, fault, tmp_path):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=f"Cannot load .*bad: .*{fault}"):
        fastbpe.from_file(tmp_path / "bad")


def mutated(rng, value):
    if isinstance(value, (dict, list)) and value and rng.random() < 0.85:
        value = value.copy()
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        value[key] = mutated(rng, value[key])
        return value
    return rng.choice([None, True, -1, 2**40, 0.5, "", "x", "\ud800", [], [[]], [None], {}, {"type": "Sequence"}])


def loads_or_says_why(path):
    try:
        encoding = fastbpe.from_file(path)
    except ValueError as error:
        assert str(path) in str(error)
        return False
    ids, _ = encoding.encode_with_offsets("a <s>é中 1\n", allowed_special="all")
    return isinstance(encoding.decode(ids), str)


def test_any_change_to_json_loads_or_is_a_value_error(tmp_path):
    rng, outcomes = random.Random(0), set()
    tokens = [{"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode()} for byte in range(256)]
    config = {"pattern": patterns.TEKKEN, "default_vocab_size": 258, "default_num_special_tokens": 2, "version": "v11"}
    tekken = {"config": config, "vocab": tokens, "special_tokens": [{"rank": 0, "token_str": "<s>"}]}
    framed = [
        plain_tokenizer(post_processor=json.loads(path_of(name).read_text())["post_processor"])
        for name in ("whisper", "roberta")
    ]
    for _ in range(2500):
        content = rng.choice([tekken, *framed, None, None]) or random_tokenizer(rng)
        (tmp_path / "file").write_text(json.dumps(mutated(rng, content)))
        outcomes.add(loads_or_says_why(tmp_path / "file"))
    assert outcomes == {True, False}


def test_any_change_to_a_sentencepiece_model_loads_or_is_a_value_error(tmp_path):
    proto = sentencepiece_model_pb2.ModelProto.FromString(path_of("mistral_v1").read_bytes())
    del proto.pieces[262:]
    proto.pieces.add(piece=MARK)
    rng, outcomes = random.Random(0), set()
    for _ in range(500):
        data = bytearray(proto.SerializeToString())
        data[rng.choice([rng.randrange(len(data)), -rng.randrange(400)])] = rng.randrange(256)
        (tmp_path / "file").write_bytes(data)
        outcomes.add(loads_or_says_why(tmp_path / "file"))
    assert outcomes == {True, False}


# Saving


@pytest.mark.parametrize(
    "name", ["gpt2", "p50k_edit", "cl100k_base", "o200k_base", "llama3", "tekken", *real_models.KINDS[:6], "whisper"]
)
def test_a_saved_tokenizer_json(name, tmp_path):
    encoding = fastbpe.get_encoding(name) if name in NAMES else ours(name)
    encoding.save(tmp_path / "saved.JSON")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "saved.JSON"))
    assert_same_ids(encoding, real_models.of_tokenizers(saved).encode)
    again = fastbpe.from_file(tmp_path / "saved.JSON")
    assert "built-in" in again._bpe_engine.splitter.description and again.n_vocab == encoding.n_vocab
    assert_same_ids(encoding, encoder_of(again))
    assert saved.decode(encoding.encode("Café 中文")) == "Café 中文"
    if name == "roberta":
        assert saved.encode("").ids == [0, 2]


@pytest.mark.parametrize("name", ["o200k_harmony", "llama4", "tekken", "gpt2", "llama3_json"])
def test_a_saved_rank_file(name, tmp_path, monkeypatch):
    encoding = fastbpe.get_encoding(name) if name == "o200k_harmony" else ours(name)
    encoding.save(tmp_path / "saved.tiktoken")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    ranks = tiktoken.load.load_tiktoken_bpe(str(tmp_path / "saved.tiktoken"))
    assert_same_ids(encoding, encoder_of(custom(ranks, encoding._pat_str, encoding._special_tokens, tiktoken)))


@pytest.mark.parametrize("seed", range(20))
def test_saving_random_ranks_with_a_pattern_that_skips_text(seed, tmp_path):
    rng = random.Random(seed)
    ranks = {token: 256 + rank for token, rank in random_ranks(rng, b"abc", 60).items() if len(token) > 1}
    encoding = custom(BYTES | ranks, r"[ab]+c?|\s", {"<end>": 1000})
    encoding.save(tmp_path / "saved.json")
    texts = ["".join(rng.choices([*"aabbc .", "<end>"], k=rng.randrange(20))) for _ in range(300)]
    reference = real_models.of_tokenizers(tokenizers.Tokenizer.from_file(str(tmp_path / "saved.json")))
    assert_same(texts, map(encoder_of(encoding), texts), map(reference.encode, texts))


@pytest.mark.parametrize(
    ("name", "file", "reason"),
    [
        ("mistral_v1", "a.json", "tied scores"),
        ("qwen", "a.json", "version of Unicode"),
        ("o200k_harmony", "a.json", "share an id"),
        ("mistral_metaspace", "a.tiktoken", "merges characters"),
        ("qwen", "a.tiktoken", "normalizes"),
        ("deepseek", "a.tiktoken", "no single split pattern"),
        ("whisper", "a.tiktoken", "added tokens"),
        ("gpt2", "a.txt", "End the name with"),
    ],
)
def test_save_refuses_what_the_format_cannot_hold(name, file, reason, tmp_path):
    (tmp_path / file).write_text("kept")
    with pytest.raises(ValueError, match=reason):
        (fastbpe.get_encoding(name) if name in NAMES else ours(name)).save(tmp_path / file)
    assert (tmp_path / file).read_text() == "kept" and len(os.listdir(tmp_path)) == 1


def test_save_refuses_small_differences_too(tmp_path):
    backwards = plain_tokenizer(["ab", "bc"])
    backwards["model"]["merges"].reverse()
    for encoding, file, reason in [
        (load(backwards, tmp_path), "a.tiktoken", "merges do not follow from its ids"),
        (custom({b"a": 0}), "a.json", "no token for the byte 0x00"),
        (custom(pattern=r"a$|[^\n]|\n"), "a.json", "would mean something else"),
    ]:
        with pytest.raises(ValueError, match=reason):
            encoding.save(tmp_path / file)


# Folders and the Hub


@pytest.mark.parametrize("name", resources.ON_HUB)
def test_from_the_hub(name, online):
    import transformers

    encoding = fastbpe.from_pretrained(resources.ON_HUB[name], revision="main")
    stock = transformers.AutoTokenizer.from_pretrained(resources.ON_HUB[name])
    assert (encoding.bos_token_id, encoding.eos_token_id) == (stock.bos_token_id, stock.eos_token_id)
    assert encoding.name == resources.ON_HUB[name]
    assert_same_ids(encoding, real_models.reference(name).encode)


def test_the_hub_offline_and_without_its_library(tmp_path, online):
    expected = fastbpe.from_pretrained("EleutherAI/pythia-70m").encode("hello")
    code = """
        import fastbpe
        try:
            print(fastbpe.from_pretrained("EleutherAI/pythia-70m").encode("hello"))
        except (OSError, ImportError) as error:
            print(error)
        """
    for offline in ({"HF_HUB_OFFLINE": "1"}, {"FASTBPE_OFFLINE": "1"}):
        assert run_python(code, **offline) == str(expected)
        assert "not in the Hub's cache" in run_python(code, **offline, HF_HOME=str(tmp_path))
    assert "needs huggingface_hub" in run_python("\n        import sys; sys.modules['huggingface_hub'] = None" + code)
    with pytest.raises(FileNotFoundError, match="neither a folder nor"):
        fastbpe.from_pretrained(tmp_path / "missing")


def test_a_folders_code_is_never_run(tmp_path):
    shutil.copy(path_of("mistral_v1"), tmp_path / "tokenizer.model")
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": ["custom.Tokenizer", null]}}')
    assert fastbpe.from_pretrained(tmp_path).encode("a b") == [264, 287] and not (tmp_path / "ran").exists()
    (tmp_path / "added_tokens.json").write_text('{"<|im_end|>": 32000}')
    assert fastbpe.from_pretrained(tmp_path).encode("<|im_end|>") == [32000] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("files", [("tokenizer.json",), ("vocab.json", "merges.txt")])
@pytest.mark.parametrize("listing", ["tokenizer_config.json", "added_tokens.json"])
def test_tokens_that_only_the_settings_add(files, listing, tmp_path):
    for file in files:
        shutil.copy(resources.from_hub(resources.ON_HUB["gpt2"], file), tmp_path)
    config = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>"}
    if listing == "added_tokens.json":
        (tmp_path / listing).write_text('{"<|im_end|>": 50257}')
    else:
        config["added_tokens_decoder"] = {"50257": {"content": "<|im_end|>", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    encoding = fastbpe.from_pretrained(tmp_path)
    assert encoding.encode("a<|im_end|>", allowed_special="all") == [64, 50257] == [64, encoding.eos_token_id]
    assert encoding.decode([50257], skip_special=True) == ""


def test_bos_and_eos_come_from_the_settings_in_every_format(tmp_path):
    shutil.copy(path_of("llama3"), tmp_path / "tokenizer.model")
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "<|eot_id|>"}}')
    (tmp_path / "config.json").write_text('{"bos_token_id": 999999}')
    encoding = fastbpe.from_pretrained(tmp_path)
    assert (encoding.bos_token_id, encoding.eos_token_id) == (128000, 128009)
    shutil.copy(path_of("mistral_v1"), tmp_path / "tokenizer.model")
    (tmp_path / "tokenizer_config.json").write_text('{"add_prefix_space": false}')
    with pytest.raises(ValueError, match="change the prefix space"):
        fastbpe.from_pretrained(tmp_path)


def test_a_pair_that_tokenizers_trains(tmp_path):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(
        resources.real_text("english"), 2000, special_tokens=["<s>", "int"], show_progress=False
    )
    trained.save_model(str(tmp_path))
    reference = tokenizers.ByteLevelBPETokenizer(str(tmp_path / "vocab.json"), str(tmp_path / "merges.txt"))
    reference.add_special_tokens(["<s>"])
    assert_same_ids(fastbpe.from_pretrained(tmp_path), lambda text: reference.encode(text).ids)


def test_a_mistyped_path_is_not_taken_for_a_model(capsys):
    for name in ("gpt-4-local/tokenizer.json", "gpt-4-local.model", "gpt-4-local/a/b"):
        assert cli.main(["encode", "Hi", "-e", name]) == 1 and "no such file" in capsys.readouterr().err


def test_a_folder_without_a_tokenizer(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has none of tokenizer\.json"):
        fastbpe.from_pretrained(tmp_path)


def test_the_command_line_takes_a_file_a_folder_or_a_repository(online):
    for source in (path_of("smollm2"), path_of("smollm2").parent, resources.ON_HUB["smollm2"]):
        command = [sys.executable, "-m", "fastbpe", "encode", "Hello 42", "-e", str(source)]
        assert subprocess.check_output(command, text=True).split() == list(map(str, ours("smollm2").encode("Hello 42")))
