"""Version 2.0 of tokenizer.json, as tokenizers 1.0 writes it."""

import json

import encoder_models
import pytest
import real_models
import resources
from real_models import added_texts, tricky_texts
from support import assert_same, run_python
from toy_models import BYTE_LEVEL, load, plain_tokenizer

import fastbpe

NAMES = ["bert", "mpnet", "t5", "flan", "clip", "gpt2", "roberta", "smollm2", "mistral_metaspace", "mistral_normalizer"]


def as_version_2(path, target):
    """transformers needs tokenizers 0.23, so 1.0 is installed apart."""
    code = f"import tokenizers; tokenizers.Tokenizer.from_file({str(path)!r}).save({str(target)!r})"
    run_python(code, PYTHONPATH=str(resources.installed_apart("tokenizers==1.0.0")))
    content = json.loads(target.read_text("utf-8"))
    assert content["version"] == "2.0"
    return content


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_ids_of_the_file_that_it_was_made_from(name, tmp_path):
    models = real_models if name in real_models.MODELS else encoder_models
    as_version_2(models.path_of(name), tmp_path / "new.json")
    old, new = models.ours(name), fastbpe.from_file(tmp_path / "new.json")
    texts = resources.real_texts()[::10] + tricky_texts(added_texts(old), 500)
    ids = old.encode_batch(texts, allowed_special="all")
    assert_same(texts, new.encode_batch(texts, allowed_special="all"), ids)
    assert_same(texts, new.decode_batch(ids), old.decode_batch(ids))
    for key, rows in old.model_inputs(["a b"], ["c"]).items():
        assert new.model_inputs(["a b"], ["c"])[key].tolist() == rows.tolist()


def test_a_prefix_space_and_what_is_refused(tmp_path):
    old = load(plain_tokenizer(pre_tokenizer=BYTE_LEVEL | {"add_prefix_space": True}), tmp_path)
    content = as_version_2(tmp_path / "toy.json", tmp_path / "new.json")
    assert load(content, tmp_path).encode("a b") == old.encode("a b")
    other_regex = content["pre_tokenizer"] | {"pattern": {"Regex": {"pattern": "a$", "syntax": "fancy_regex"}}}
    for changes, message in [
        ({"piece_normalizer": {"type": "Other"}}, "piece_normalizer Other"),
        ({"piece_normalizer": None, "pre_tokenizer": other_regex}, "fancy_regex pattern"),
        ({"added_tokens": [{"id": 256, "content": "<c>", "control": True}]}, "control token"),
        ({"later_key": 1}, "later_key"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(content | changes, tmp_path)
