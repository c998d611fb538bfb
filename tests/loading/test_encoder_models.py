"""Real WordPiece, Unigram, CLIP and SentencePiece models, against tokenizers, sentencepiece and transformers."""

import json
import pickle
import random
import shutil

import pytest
import resources
import sentencepiece
import tokenizers
import transformers
from encoder_models import (
    JSON_MODELS,
    KINDS,
    ON_HUB,
    PIECE_MODELS,
    assert_same_as_tokenizers,
    clip_folder,
    code_point_texts,
    ours,
    path_of,
    reference,
)
from real_models import added_texts, assert_divisions_are_safe, tricky_texts
from resources import real_texts
from support import assert_same, run_command

import fastbpe

EVERY_KIND = pytest.mark.parametrize("name", KINDS)


@pytest.mark.parametrize("name", JSON_MODELS)
def test_ids_text_and_offsets(name):
    texts = [text[:2000] for text in real_texts()[::2]] + tricky_texts(added_texts(ours(name)), 1500)
    texts += [sign * length for sign in "-=.*0a" for length in range(40)]  # for Unigram, these are ties
    assert_same_as_tokenizers(ours(name), reference(name), texts, offsets=name != "qwen3")


@pytest.mark.parametrize("name", ["bert", "t5"])  # tests/large has the others
def test_every_code_point(name):
    assert_same_as_tokenizers(ours(name), reference(name), code_point_texts("A{0}\xa0{0} {0}\u0301"))


@pytest.mark.parametrize("name", PIECE_MODELS)
def test_sentencepiece_models(name):
    encoding, model = ours(name), sentencepiece.SentencePieceProcessor(str(path_of(name)))
    texts = [text[:2000] for text in real_texts()[::2]] + tricky_texts(["<s>", "<unk>", "<start_of_turn>", "<b>"], 1000)
    # The last is long enough for Unigram's sums to lose precision, and to be reset.
    texts += [*code_point_texts("a{0} ", 1 if name == "t5_pieces" else 11), "".join(real_texts()[::3])]
    expected = model.encode(texts)
    assert_same(texts, encoding.encode_batch_to_numpy(texts).tolist(), expected)
    assert_same(texts, encoding.decode_batch(expected, skip_special=True), model.decode(expected))


def test_known_values():
    assert ours("bert").encode("Héllo, unaffable 中文 " + "a" * 101) == [
        7592,
        1010,
        14477,
        20961,
        3468,
        1746,
        1861,
        100,
    ]
    assert ours("t5").encode("\ufb01ne  day \U0001f98a\U0001f98a x") == [1399, 239, 3, 2, 3, 226]
    assert ours("xlmr").encode("\uff21b  c") == [3157, 501]
    inputs = ours("bert").model_inputs(["a b c d e"], ["x y z w"], max_length=8)
    assert inputs["input_ids"].tolist() == [[101, 1037, 1038, 1039, 102, 1060, 1061, 102]]
    assert inputs["token_type_ids"].tolist() == [[0, 0, 0, 0, 0, 1, 1, 1]]


def test_plain_text_never_gives_a_special_token():
    encoding = ours("t5")
    for text in ("a</s>", "a\uff1c/s\uff1e"):  # the second is normalized to the first
        for _ in range(2):  # whichever call filled the cache
            assert 1 in encoding.encode(text, allowed_special="all") and 1 not in encoding.encode_ordinary(text)
            assert 1 not in encoding.encode_with_offsets(text)[0]
    with pytest.raises(ValueError, match="disallowed special token"):
        ours("bert").encode("[SEP]")


@EVERY_KIND
def test_they_are_ordinary_encodings(name, tmp_path):
    encoding, rng = ours(name), random.Random(0)
    texts = (
        real_texts()[::40] + tricky_texts(added_texts(encoding), 150, longest=40, seed=5) + ["-" * n for n in range(30)]
    )
    expected = encoding.encode_batch(texts, allowed_special="all")
    encoding.save(tmp_path / "saved.json")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "saved.json"))
    assert_same(texts, (saved.encode(text, add_special_tokens=False).ids for text in texts), expected)
    for form in (pickle.loads(pickle.dumps(encoding)), fastbpe.from_file(tmp_path / "saved.json")):
        assert_same(texts, form.encode_batch(texts, allowed_special="all"), expected)
        assert (
            form.model_inputs(["a"], ["b"])["input_ids"].tolist()
            == encoding.model_inputs(["a"], ["b"])["input_ids"].tolist()
        )
    for text, ids in zip(texts, expected, strict=True):
        stream, budget = encoding.stream_decoder(), rng.randrange(60, 90)
        assert "".join(map(stream.step, ids)) + stream.flush() == encoding.decode(ids)
        assert encoding.count(text, limit=budget) == min(len(encoding.encode_ordinary(text)), budget + 1)
        start, end = encoding.truncate(text, budget), encoding.truncate(text, budget, keep="end")
        assert text.startswith(start) and text.endswith(end)
        for kept in (start, end):
            assert kept == text if encoding.count(text) <= budget else budget - 25 < encoding.count(kept) <= budget
        chunks = list(encoding.chunks(text, budget))
        assert "".join(chunks) == text and all(encoding.count(chunk) <= budget for chunk in chunks)
        assert_divisions_are_safe(encoding, text[:200])
    long = "".join(real_texts()[::4])
    assert encoding.encode_batch_to_numpy([long], num_threads=2).tolist() == [
        saved.encode(long, add_special_tokens=False).ids
    ]
    extended = encoding.with_special_tokens(["<new>"])
    assert extended.encode("a<new>", allowed_special="all") == [*encoding.encode("a"), encoding.n_vocab]
    with pytest.raises(ValueError, match="is not plain BPE"):
        encoding.save(tmp_path / "saved.tiktoken")


def test_single_tokens_and_offsets_of_decoded_text():
    bert = ours("bert")
    assert bert.decode_single_token_bytes(7592) == b" hello" and bert.encode_single_token(" hello") == 7592
    assert bert.encode_single_token("##ble") == 3468
    assert bert.decode_with_offsets([3468, 7592, 1010, 3468]) == ("##ble hello,ble", [0, 5, 11, 12])


def test_commands(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Hello, unaffable"}\n')
    bert, t5 = path_of("bert"), path_of("t5")
    assert json.loads(run_command("show", "unaffable", "-e", bert, "--json"))[0]["ids"] == [14477, 20961, 3468]
    assert "only for plain BPE" in run_command("show", "a", "-e", bert, "--merges", status=1)
    assert "tokenizer.json" in run_command("compare", tmp_path / "a.jsonl", "-e", bert, "-e", t5)
    fastbpe.corpus.tokenize([tmp_path / "a.jsonl"], tmp_path / "out", encoding=ours("bert"))
    assert fastbpe.open_corpus(tmp_path / "out")[0].tolist() == [101, 7592, 1010, 14477, 20961, 3468, 102]
    run_command("verify", tmp_path / "out", "-e", bert)


@pytest.mark.parametrize("repository", ["dslim/bert-base-NER", ON_HUB["bert"], ON_HUB["mpnet"], "clip"])
def test_folders_without_tokenizer_json(repository, tmp_path):
    if repository == "clip":
        tmp_path = clip_folder()
        loaded = transformers.CLIPTokenizer.from_pretrained(tmp_path)
    else:
        for file in ("vocab.txt", "config.json", "tokenizer_config.json"):
            shutil.copy(resources.from_hub(repository, file), tmp_path)
        loaded = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer = loaded.backend_tokenizer
    encoding = fastbpe.from_pretrained(tmp_path)
    texts = real_texts()[::10] + tricky_texts(added_texts(encoding), 500)
    decode = None
    if repository == "clip":
        decode = loaded.decode  # this class joins the words itself
        texts = [text.replace("\x1c", "").replace("\x1d", "") for text in texts]  # and `str.strip` takes these as space
    assert_same_as_tokenizers(encoding, tokenizer, texts, offsets=False, decode=decode)
    assert encoding.pad_token_id == loaded.pad_token_id
    inputs, expected = encoding.model_inputs(["A b"], ["c"]), tokenizer.encode("A b", "c")
    assert (inputs["input_ids"][0].tolist(), inputs["token_type_ids"][0].tolist()) == (expected.ids, expected.type_ids)


def test_a_vocab_txt_as_users_save_it(tmp_path):
    lines = resources.from_hub(ON_HUB["bert_cased"], "vocab.txt").read_text("utf-8").split("\n")
    path, expected = tmp_path / "Vocab.TXT", ours("bert_cased").encode("Hello Wörld")
    for text, codec in (
        ("\r\n".join(lines), "utf-8-sig"),
        ("\n".join(lines) + "\n\n", "utf-16"),
        ("\r".join(lines), "utf-8"),
    ):
        path.write_bytes(text.encode(codec))
        assert fastbpe.from_file(path).encode("Hello Wörld") == expected
    for wrong, message in [
        (["My vocabulary", *lines], "first line is not a token"),
        ([*lines[:9000], "\0" * 4096], "NUL bytes"),
        (lines[:50], r"no line '\[UNK\]'"),
    ]:
        path.write_text("\n".join(wrong), "utf-8")
        with pytest.raises(ValueError, match=message):
            fastbpe.from_file(path)
    path.write_text("\n".join(lines), "utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(ValueError, match="BertJapaneseTokenizer, is not supported"):
        fastbpe.from_file(path)


@pytest.mark.parametrize(("name", "text"), [("bert", "a\nb"), ("bert", "。中"), ("t5", "a\nb"), ("xlmr", "a\nb")])
def test_a_text_is_divided_before_what_becomes_a_space(name, text):
    encoding = fastbpe.from_file(path_of(name))
    assert encoding._bpe_engine.next_division(text, 0, len(text), "all") == 1
    rng = random.Random(0)
    for _ in range(300):
        assert_divisions_are_safe(encoding, "".join(rng.choices("aA1\n\n\r\t 中。，\u0301\x00<>", k=12)))


def test_settings_beside_a_tokenizer_json(tmp_path):
    shutil.copy(path_of("bert_cased"), tmp_path)
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": True, "padding_side": "left"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    encoding, tokenizer = fastbpe.from_pretrained(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert encoding.model_inputs(["Héllo World"])["input_ids"].tolist() == tokenizer(["Héllo World"])["input_ids"]
    expected = tokenizer(["a", "a b"], padding=True)["input_ids"]
    assert pickle.loads(pickle.dumps(encoding)).model_inputs(["a", "a b"])["input_ids"].tolist() == expected


def test_left_sides_in_a_tokenizer_json(tmp_path):
    saved = tokenizers.Tokenizer.from_file(str(path_of("bert_cased")))
    saved.enable_truncation(4, direction="left")
    saved.save(str(tmp_path / "tokenizer.json"))
    found = fastbpe.from_pretrained(tmp_path).model_inputs(["a b c d"], max_length=4)
    assert found["input_ids"].tolist() == [saved.encode("a b c d").ids]


def test_a_prefix_setting_that_contradicts_the_file_is_refused(tmp_path):
    shutil.copy(path_of("xlmr"), tmp_path)
    settings = {"tokenizer_class": "XLMRobertaTokenizer", "add_prefix_space": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match="the setting add_prefix_space"):
        fastbpe.from_pretrained(tmp_path)


def test_a_kimi_folder_needs_no_arguments(tmp_path):
    fastbpe.get_encoding("cl100k_base").save(tmp_path / "a.tiktoken")
    (tmp_path / "tiktoken.model").write_bytes(b"\n".join((tmp_path / "a.tiktoken").read_bytes().splitlines()[:9000]))
    settings = {
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "added_tokens_decoder": {"9001": {"content": "[EOS]", "special": True}},
        "eos_token": "[EOS]",
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    encoding = fastbpe.from_pretrained(tmp_path)
    assert encoding._pat_str == fastbpe.from_file(tmp_path / "a.tiktoken", pattern="kimi")._pat_str
    assert encoding.encode("[EOS]", allowed_special="all") == [encoding.eos_token_id] == [9001]
