"""A folder from `save_pretrained` gives the same ids, padded batches and chat ids, here and in transformers."""

import json
import shutil

import chat_files
import encoder_models
import pytest
import real_models
import resources
import transformers
from conversations import assistant, user
from random_folders import MODELS
from support import assert_same, custom

import fastbpe

CONVERSATION = [user("Hi there"), assistant("Hello!"), user("naïve 語")]
ON_HUB = resources.ON_HUB | encoder_models.ON_HUB
IN_THE_TABLE = list(dict.fromkeys([*real_models.JSON_MODELS, *encoder_models.JSON_MODELS]))
QUICK = ["smollm2", "roberta", "bert", "t5", "clip", "mistral_metaspace"]


def original(name):
    if name in ON_HUB:
        return fastbpe.from_pretrained(ON_HUB[name])
    path = (encoder_models if name in encoder_models.JSON_MODELS else real_models).path_of(name)
    return fastbpe.from_pretrained(path.parent) if name == "clip" else fastbpe.from_file(path)


def settings_of(tokenizer):
    return tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id


def assert_survives(encoding, folder):
    encoding.save_pretrained(folder)
    again, theirs = fastbpe.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    texts = [text[:300] for text in resources.real_texts()[::9]]
    texts += real_models.tricky_texts(real_models.added_texts(encoding), 150)
    ids = encoding.encode_batch(texts, allowed_special="all")
    assert_same(texts, again.encode_batch(texts, allowed_special="all"), ids)
    assert_same(texts, theirs(texts, add_special_tokens=False)["input_ids"], ids)
    assert again.decode_batch(ids, skip_special=True) == encoding.decode_batch(ids, skip_special=True)
    assert settings_of(again) == settings_of(theirs) == settings_of(encoding)
    assert again.model_max_length == encoding.model_max_length
    assert theirs.model_max_length == (encoding.model_max_length or int(1e30))
    if encoding.pad_token_id is None:
        encoding.pad_token_id = again.pad_token_id = theirs.pad_token_id = encoding.eos_token_id or 0
    for pairs in (None, texts[::-1]):
        batch = theirs(texts, pairs, padding=True, truncation=True, max_length=24)
        for one in (encoding, again):
            found = one.model_inputs(texts, pairs, max_length=24, allowed_special="all")
            assert {key: found[key].tolist() for key in batch} == dict(batch)
    return again, theirs


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in IN_THE_TABLE]
)
def test_a_real_model_survives(name, tmp_path, online):
    encoding = original(name)
    if name in ON_HUB:  # as when the model itself is saved there too
        shutil.copy(resources.from_hub(ON_HUB[name], "config.json"), tmp_path)
    again, theirs = assert_survives(encoding, tmp_path)
    assert ("token_type_ids" in theirs("a")) == (name in ("bert", "bert_cased", "mbert", "minilm", "e5", "marco"))
    if name == "smollm2":
        ids = encoding.chat().encode(CONVERSATION)
        assert again.chat().encode(CONVERSATION) == theirs.apply_chat_template(CONVERSATION, return_dict=False) == ids


def test_sides_templates_and_stop_ids(tmp_path):
    source = tmp_path / "source"
    chat_files.model()[0].save_pretrained(source)
    settings = json.loads((source / "tokenizer_config.json").read_text())
    (source / "tokenizer_config.json").write_text(
        json.dumps(settings | {"padding_side": "left", "truncation_side": "left"})
    )
    (source / "generation_config.json").write_text('{"eos_token_id": [5, 6]}')
    (source / "additional_chat_templates").mkdir()
    (source / "additional_chat_templates" / "rag.jinja").write_text("{{ messages[0].content }}{{ eos_token }}")
    encoding = fastbpe.from_pretrained(source)
    again, theirs = assert_survives(encoding, tmp_path / "new" / "folder")
    assert theirs.padding_side == theirs.truncation_side == "left"
    assert again.chat().stop_token_ids == encoding.chat().stop_token_ids and 6 in again.chat().stop_token_ids
    for name in ("default", "rag"):
        ids = theirs.apply_chat_template(CONVERSATION, chat_template=name, return_dict=False)
        assert again.chat(name).encode(CONVERSATION) == encoding.chat(name).encode(CONVERSATION) == ids


def test_an_openai_encoding_with_roles_that_the_user_set(tmp_path):
    encoding = fastbpe.get_encoding("gpt2").with_special_tokens(["<pad>"])
    encoding.pad_token_id, encoding.model_max_length = 50257, 1024
    assert assert_survives(encoding, tmp_path)[1].pad_token == "<pad>"


def test_what_cannot_be_saved_writes_nothing(tmp_path):
    padded_with_text = custom()
    padded_with_text.pad_token_id = ord("!")
    for encoding, message in [
        (padded_with_text, "ordinary token '!'"),
        (fastbpe.from_file(MODELS / "pieces.model"), "SentencePiece"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoding.save_pretrained(tmp_path / "new")
    (tmp_path / "chat_template.jinja").write_text("{{ 1 }}")
    with pytest.raises(FileExistsError, match="would be loaded as one"):
        custom().save_pretrained(tmp_path)
    with pytest.raises(NotADirectoryError, match="is a file"):
        custom().save_pretrained(tmp_path / "chat_template.jinja")
    assert [path.name for path in tmp_path.iterdir()] == ["chat_template.jinja"]


def test_a_subfolder(tmp_path):
    custom().save_pretrained(tmp_path / "text" / "tokenizer")
    assert fastbpe.from_pretrained(tmp_path, subfolder="text/tokenizer/", local_files_only=True).encode("a") == [97]
    with pytest.raises(ValueError, match="within the model's folder"):
        fastbpe.from_pretrained(tmp_path / "text", subfolder="../text/tokenizer")
