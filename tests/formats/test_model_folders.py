"""A model's folder means what it means in transformers."""

import random
import shutil

import pytest
import random_folders
import tokenizers
import transformers
from random_folders import MODELS
from real_models import path_of, reference
from support import assert_same, run_command
from toy_models import write_folder

import fastbpe
from fastbpe._spec import patterns


@pytest.fixture(autouse=True)
def no_tiktoken_cache(monkeypatch):
    """transformers reads rank files through tiktoken, which would cache them by their path."""
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")


def write(folder, source, name, tokenizer_class="PreTrainedTokenizerFast", **settings):
    return write_folder(folder, source, name, tokenizer_class=tokenizer_class, **settings)


def load_like_transformers(folder, texts, **options):
    encoding, stock = fastbpe.from_pretrained(folder, **options), transformers.AutoTokenizer.from_pretrained(folder)
    expected = (stock.encode(text, add_special_tokens=False) for text in texts)
    assert_same(texts, encoding.encode_batch(texts, allowed_special="all"), expected)
    assert stock.eos_token_id in (None, encoding.eos_token_id)
    return encoding


def test_random_folders(tmp_path):
    refusals = []
    for seed in range(500):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        folder.mkdir()
        pattern = random_folders.write_folder(rng, folder)
        try:
            load_like_transformers(folder, random_folders.random_texts(rng, 40), pattern=pattern)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) < 25
    assert all("is not supported" in message for message in refusals), refusals


@pytest.mark.parametrize(
    ("settings", "text", "ids"),
    [
        ({"additional_special_tokens": ["<x>"]}, "a<x>", [64, 50257]),
        ({"extra_special_tokens": {"image_token": "<x>"}}, "a<x>", [64, 50257]),
        ({"eos_token": "<x>"}, "a<x>", [64, 50257]),
        ({"added_tokens_decoder": {"1169": {"content": "the"}}}, "other", [78, 1169, 81]),
        (
            {"added_tokens_decoder": {"50256": {"content": "<|endoftext|>", "lstrip": True, "special": True}}},
            "a <|endoftext|>",
            [64, 50256],
        ),
    ],
)
def test_settings_add_and_change_tokens(settings, text, ids, tmp_path):
    encoding = load_like_transformers(write(tmp_path, path_of("gpt2"), "tokenizer.json", **settings), [text])
    assert encoding.encode(text, allowed_special="all") == ids
    assert encoding.eos_token_id == (50257 if "eos_token" in settings else 50256)


def test_a_tokenizer_json_that_is_loaded_alone_stays_as_in_tokenizers(tmp_path):
    write(tmp_path, path_of("gpt2"), "tokenizer.json", additional_special_tokens=["<x>"], split_special_tokens=True)
    assert fastbpe.from_file(tmp_path / "tokenizer.json").encode("a<x>", allowed_special="all") == [64, 27, 87, 29]


def test_special_tokens_map_overrides_the_config(tmp_path):
    write(tmp_path, path_of("smollm2"), "tokenizer.json", eos_token="<|endoftext|>")
    (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "<|im_end|>"}')
    assert load_like_transformers(tmp_path, ["a<|im_end|>"]).eos_token_id == 2


@pytest.mark.parametrize("tokenizer_class", ["PreTrainedTokenizerFast", "LlamaTokenizer"])
def test_settings_rename_a_sentencepiece_piece(tokenizer_class, tmp_path):
    renamed = {"added_tokens_decoder": {"3": {"content": "<|end|>", "special": True}}, "eos_token": "<|end|>"}
    encoding = fastbpe.from_pretrained(
        write(tmp_path, path_of("mistral_v1"), "tokenizer.model", tokenizer_class, **renamed)
    )
    assert encoding.encode("<|end|>", allowed_special="all") == [encoding.eos_token_id] == [3]
    assert encoding.decode([3]) == "<|end|>" and encoding.encode("é🦊") == reference("mistral_v1").encode("é🦊")
    with pytest.raises(ValueError, match="0x00"):  # the piece stood for that byte
        encoding.encode("\0")


@pytest.mark.parametrize("settings", [{"legacy": False}, {"legacy": True}, {"add_prefix_space": False}])
@pytest.mark.parametrize("tokenizer_class", ["PreTrainedTokenizerFast", "LlamaTokenizer"])
def test_where_a_sentencepiece_model_puts_its_prefix_space(tokenizer_class, settings, tmp_path):
    write(tmp_path, path_of("mistral_v1"), "tokenizer.model", tokenizer_class, **settings)
    load_like_transformers(tmp_path, ["Hello</s>there", "<s>a b<unk>c", "Hi"])


@pytest.mark.parametrize("legacy", [False, True])
def test_legacy_overrides_a_metaspace_step(legacy, tmp_path):
    write(tmp_path, path_of("mistral_metaspace"), "tokenizer.json", "LlamaTokenizer", legacy=legacy)
    load_like_transformers(tmp_path, ["a</s>b"])


@pytest.mark.parametrize("settings", [{"eos_token": "<pad>"}, {"sep_token": "<x>"}, {"cls_token": "<x>"}])
def test_robertas_template_has_cls_and_sep(settings, tmp_path):
    shutil.copy(MODELS / "pair/merges.txt", tmp_path)
    write(tmp_path, MODELS / "pair/vocab.json", "vocab.json", "RobertaTokenizer", **settings)
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)(["a"], ["b"])["input_ids"]
    assert fastbpe.from_pretrained(tmp_path).model_inputs(["a"], ["b"])["input_ids"].tolist() == expected


@pytest.mark.parametrize("legacy", [False, True])
def test_a_user_defined_symbol_follows_the_prefix_space(legacy, tmp_path):
    write(tmp_path, MODELS / "pieces.model", "tokenizer.model", legacy=legacy)
    load_like_transformers(tmp_path, ["<tool>a", " <tool> a<tool>", "a</s><tool>the"])


@pytest.mark.parametrize(
    ("model", "tokenizer_class", "wanted"),
    [("gpt2", "GPT2Tokenizer", True), ("mistral_metaspace", "LlamaTokenizer", False)],
)
def test_add_prefix_space_overrides_the_file_where_the_class_applies_it(model, tokenizer_class, wanted, tmp_path):
    write(tmp_path, path_of(model), "tokenizer.json", tokenizer_class, add_prefix_space=wanted)
    encoding = load_like_transformers(tmp_path, ["Hello there", " a"])
    assert encoding.encode("Hello") != reference(model).encode("Hello")


def test_a_rank_file_takes_its_special_tokens_from_the_settings(tmp_path):
    listed = {"300": {"content": "[BOS]", "special": True}, "302": {"content": "[EOS]", "special": True}}
    write(tmp_path, MODELS / "ranks.tiktoken", "tiktoken.model", added_tokens_decoder=listed, eos_token="[EOS]")
    load_like_transformers(tmp_path, ["[BOS]a<|reserved_token_301|>[EOS]"], pattern="llama3")
    for path in (tmp_path, tmp_path / "tiktoken.model"):
        encoding = fastbpe.from_file(path, pattern="kimi")
        assert (
            encoding.encode("[BOS]a[EOS]", allowed_special="all") == [300, 97, encoding.eos_token_id] == [300, 97, 302]
        )
        assert run_command("encode", "[EOS]", "-e", path, "--pattern", "kimi", "--allow-special") == "302\n"
    assert fastbpe.from_file(tmp_path, pattern="kimi", special_tokens={"<a>": 400}).special_tokens_set == {"<a>"}


def test_settings_rename_a_published_rank_files_token(tmp_path):
    write(tmp_path, path_of("llama3"), "tokenizer.model", added_tokens_decoder={"128002": {"content": "<|im_end|>"}})
    ids = fastbpe.from_pretrained(tmp_path).encode("<|im_end|><|eot_id|>", allowed_special="all")
    assert ids == [128002, 128009]


def test_tekken_json_wins_over_a_tokenizer_json_with_another_pattern(tmp_path):
    shutil.copy(path_of("tekken"), tmp_path / "tekken.json")
    fastbpe.from_file(path_of("tekken")).save(tmp_path / "tokenizer.json")
    converted = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    converted.pre_tokenizer[0] = tokenizers.pre_tokenizers.Split(tokenizers.Regex(patterns.LLAMA3), "isolated")
    converted.save(str(tmp_path / "tokenizer.json"))
    converted.post_processor = None
    text = "'The' camelCase isn't"
    assert converted.encode(text).ids != reference("tekken").encode(text)
    assert fastbpe.from_pretrained(tmp_path).encode(text) == reference("tekken").encode(text)
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    assert fastbpe.from_pretrained(tmp_path).encode(text) == converted.encode(text).ids


@pytest.mark.parametrize(
    "settings",
    [
        {"split_special_tokens": True},
        {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]},
        {"fix_mistral_regex": True},
        {"eos_token": 7},
        {"additional_special_tokens": "<x>"},
        {"added_tokens_decoder": {"one": {"content": "<x>"}}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_that_cannot_be_applied_is_refused_by_name(settings, tmp_path):
    write(tmp_path, MODELS / "byte_level.json", "tokenizer.json", **settings)
    with pytest.raises(ValueError, match="|".join(settings).replace("additional", "extra")):
        fastbpe.from_pretrained(tmp_path)


def test_settings_that_cannot_be_read_are_not_taken_for_absent(tmp_path):
    shutil.copy(MODELS / "byte_level.json", tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").symlink_to("blobs/gone")
    with pytest.raises(FileNotFoundError, match=r"tokenizer_config\.json"):
        fastbpe.from_pretrained(tmp_path)
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs" / "gone").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match=r"tokenizer_config\.json beside it, it is a Git LFS pointer"):
        fastbpe.from_pretrained(tmp_path)
