"""A folder gives what its class in transformers makes of it, or is refused by name."""

import json
import pickle
import random
import shutil

import class_folders
import encoder_models
import pytest
import real_models
import resources
import tokenizers
import transformers
from random_folders import MODELS
from support import assert_same
from toy_models import write_folder as write
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

import fastbpe
from fastbpe._formats.folder import class_templates
from fastbpe._formats.folder.classes import CLASSES
from fastbpe._formats.folder.model_types import CLASS_OF_TYPE


def compare_random_folders(name, source, tmp_path, count):
    """Returns the messages of the folders that were refused."""
    refusals = []
    for seed in range(count):
        rng = random.Random(f"{name} {seed}")
        folder = class_folders.vary(rng, name, source, tmp_path / str(seed))
        try:
            encoding = fastbpe.from_pretrained(folder)
        except ValueError as error:
            refusals.append(str(error))
            continue
        texts = class_folders.random_texts(rng, 6)
        for pairs in (None, texts[::-1]):
            found = encoding.model_inputs(texts, pairs, max_length=14)["input_ids"].tolist()
            assert found == class_folders.padded_ids(name, folder, texts, pairs, 14), folder
    return refusals


@pytest.mark.parametrize("name", class_folders.SUPPORTED)
def test_random_folders_of_each_class(name, tmp_path):
    refusals = compare_random_folders(name, class_folders.save_class(name, tmp_path / "saved"), tmp_path, 12)
    assert len(refusals) < 9
    assert all("the setting " in message and "is not supported" in message for message in refusals), refusals


@pytest.mark.parametrize("name", ["T5", "Albert", "DebertaV2", "XLMRoberta"])
def test_random_folders_with_only_a_sentencepiece_model(name, tmp_path):
    assert not compare_random_folders(name, class_folders.save_pieces(name, tmp_path / "saved"), tmp_path, 12)


def test_the_tables_agree_with_transformers():
    for model_type, theirs in TOKENIZER_MAPPING_NAMES.items():
        name = str(theirs).removesuffix("Fast").removesuffix("Tokenizer")
        if name in CLASSES:
            assert CLASS_OF_TYPE[model_type] is CLASSES[name], model_type
    for name, row in CLASSES.items():
        if row.is_refused and name not in ("Cpm", "Pop2Piano", "Rag", "RoFormer"):
            assert not issubclass(getattr(transformers, row.name), transformers.TokenizersBackend), name
    assert {name: class_templates._whisper_code(name) for name in TO_LANGUAGE_CODE} == TO_LANGUAGE_CODE


@pytest.mark.parametrize(
    ("repository", "file"),
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_a_real_folder_with_only_a_sentencepiece_model(repository, file, tmp_path):
    for name in (file, "config.json"):
        shutil.copy(resources.from_hub(repository, name), tmp_path)
    encoding, stock = fastbpe.from_pretrained(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    texts = [text[:500] for text in resources.real_texts()[::20]]
    texts += real_models.tricky_texts(["<extra_id_0>", "<extra_id_99>", "</s>", "<unk>"], 300)
    found = encoding.model_inputs(texts, allowed_special="all")["input_ids"].tolist()
    assert_same(texts, found, stock(texts, padding=True)["input_ids"])
    assert (encoding.n_vocab, encoding.eos_token_id) == (len(stock), stock.eos_token_id)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"tokenizer_class": "PegasusTokenizer"}, "the class PegasusTokenizer"), ({}, "no class named")],
)
def test_a_sentencepiece_model_of_another_class_is_refused(settings, message, tmp_path):
    write(tmp_path, encoder_models.path_of("t5_pieces"), "spiece.model", **settings)
    with pytest.raises(ValueError, match=message):
        fastbpe.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("settings", "model", "message"),
    [
        ({"tokenizer_class": "MarianTokenizer"}, None, "MarianTokenizer, is not supported"),
        ({}, {"model_type": "m2m_100"}, "M2M100Tokenizer, is not supported"),
        ({}, None, "source.spm, as in Marian"),
    ],
)
def test_a_vocab_json_beside_a_sentencepiece_model(settings, model, message, tmp_path):
    write(tmp_path, MODELS / "pieces.model", "source.spm", model, **settings)
    (tmp_path / "vocab.json").write_text(json.dumps({"</s>": 0, "<unk>": 1, "\u2581the": 2}))
    with pytest.raises(ValueError, match=message):
        fastbpe.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("file", "name", "model"),
    [
        ("metaspace.json", "GemmaTokenizer", None),
        ("byte_level.json", "CohereTokenizerFast", None),
        ("metaspace.json", "LlamaTokenizer", {"model_type": "llama"}),
        ("metaspace.json", "LlamaTokenizer", {"model_type": "phi3"}),
        ("byte_level.json", "LlamaTokenizerFast", None),
        ("byte_level.json", "LlamaTokenizerFast", {"model_type": "qwen2"}),
        ("metaspace.json", None, {"model_type": "gemma2"}),
    ],
)
def test_the_side_is_that_of_the_class_that_transformers_chooses(file, name, model, tmp_path):
    write(tmp_path, MODELS / file, model=model, tokenizer_class=name, pad_token="<pad>")
    expected = [[0, 1]] if transformers.AutoTokenizer.from_pretrained(tmp_path).padding_side == "left" else [[1, 0]]
    encoding = fastbpe.from_pretrained(tmp_path)
    for form in (encoding, pickle.loads(pickle.dumps(encoding))):
        assert form.model_inputs(["", "the other text"])["attention_mask"][:1, [0, -1]].tolist() == expected


def test_siglip2_lowers_its_text(tmp_path):
    saved = class_folders.save_class("Gemma", tmp_path)
    (saved / "config.json").write_text('{"model_type": "siglip2"}')
    encoding, stock = fastbpe.from_pretrained(saved), transformers.AutoTokenizer.from_pretrained(saved)
    assert encoding.encode("The TEXT") == encoding.encode("the text") == stock.encode("The TEXT")


@pytest.mark.parametrize(
    ("file", "settings", "before", "after"),
    [
        ("metaspace.json", {"add_eos_token": True}, ["<s>"], ["<end>"]),
        ("metaspace.json", {"add_bos_token": False}, [], []),
        ("metaspace.json", {"add_eos_token": True, "tokenizer_class": "PreTrainedTokenizerFast"}, ["<s>"], []),
        ("byte_level.json", {"add_bos_token": True, "add_eos_token": True}, ["<s>"], ["<end>"]),
    ],
)
def test_markers_in_the_settings_override_the_file_as_in_transformers_4(file, settings, before, after, tmp_path):
    settings = {"tokenizer_class": "LlamaTokenizerFast", "bos_token": "<s>", "eos_token": "<end>"} | settings
    encoding = fastbpe.from_pretrained(write(tmp_path, MODELS / file, model={"model_type": "mistral"}, **settings))
    ids = encoding.encode_single_token
    expected = [*map(ids, before), *encoding.encode("the"), *map(ids, after)]
    assert encoding.model_inputs(["the"])["input_ids"].tolist() == [expected]


@pytest.mark.parametrize("name", ["mistral_v1", "llama3", "tekken"])
def test_a_file_with_no_settings_has_its_publishers_bos(name):
    encoding = real_models.ours(name)
    assert encoding.model_inputs(["Hi"])["input_ids"].tolist() == [[encoding.bos_token_id, *encoding.encode("Hi")]]


def test_a_language_that_the_model_lacks_is_refused(tmp_path):
    saved = class_folders.save_class("Nllb", tmp_path)
    (saved / "tokenizer_config.json").write_text('{"tokenizer_class": "NllbTokenizer", "src_lang": "xx_Latn"}')
    with pytest.raises(ValueError, match=r"NllbTokenizer, puts the token 'xx_Latn'.*src_lang"):
        fastbpe.from_pretrained(saved)


@pytest.mark.parametrize("files", ["vocab.json merges.txt", "saved/tokenizer.json"])
def test_a_padding_token_that_is_a_character_stays_plain_text(files, tmp_path):
    for file in files.split():
        shutil.copy(encoder_models.clip_folder() / file, tmp_path)
    listed = {"0": {"content": "!", "special": True}}
    settings = {"tokenizer_class": "CLIPTokenizer", "pad_token": "!", "added_tokens_decoder": listed}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    encoding = fastbpe.from_pretrained(tmp_path)
    assert encoding.encode("a cat!") == [320, 2368, 256]
    assert encoding.model_inputs(["", "a"])["input_ids"].tolist() == [[49406, 49407, 0], [49406, 320, 49407]]
    assert encoding.decode([320, 2368]) == "a cat"


def test_a_rank_files_token_that_is_not_special_is_never_skipped(tmp_path):
    listed = {"300": {"content": "[EOS]", "special": True}, "301": {"content": "<|call|>", "special": False}}
    write(tmp_path, MODELS / "ranks.tiktoken", "tiktoken.model", added_tokens_decoder=listed)
    encoding = fastbpe.from_pretrained(tmp_path, pattern="kimi")
    assert encoding.encode("<|call|>[EOS]", allowed_special="all") == [301, 300]
    assert encoding.decode([301, 300], skip_special=True) == "<|call|>"


@pytest.mark.parametrize("lines", [["a", "", "b", "", "c"], ["a ", "b\t", " c", "c\xa0"], ["a", "b", "c", ""]])
def test_a_vocab_txt_is_read_as_tokenizers_reads_it(lines, tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_text("".join(f"{line}\n" for line in ["[UNK]", "[CLS]", "[SEP]", *lines]), "utf-8")
    expected = tokenizers.BertWordPieceTokenizer(str(path)).encode("a b c d").ids
    assert fastbpe.from_file(path).model_inputs(["a b c d"])["input_ids"].tolist() == [expected]


@pytest.mark.parametrize(
    ("lines", "size", "loads"), [(15_000, 30522, False), (30_500, 30522, False), (30_522, 30528, True)]
)
def test_a_vocab_txt_must_be_as_large_as_its_model(lines, size, loads, tmp_path):
    whole = resources.from_hub(encoder_models.ON_HUB["bert"], "vocab.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "vocab.txt").write_bytes(b"".join(whole[:lines]))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert", "vocab_size": size}))
    if loads:
        assert fastbpe.from_pretrained(tmp_path).encode("hello") == [7592]
    else:
        with pytest.raises(ValueError, match=rf"{lines:,} tokens, but vocab_size in config\.json is 30,522"):
            fastbpe.from_pretrained(tmp_path)


def test_a_rank_file_must_be_as_large_as_its_model(tmp_path):
    listed = {"4000": {"content": "[EOS]", "special": True}}
    write(tmp_path, MODELS / "ranks.tiktoken", "tiktoken.model", {"vocab_size": 4096}, added_tokens_decoder=listed)
    with pytest.raises(ValueError, match="probably truncated"):
        fastbpe.from_pretrained(tmp_path, pattern="kimi")
