"""Every template that TRL ships, against transformers."""

import itertools
import random
import re

import conversations
import numpy as np
import pytest
from conversations import fixed_conversations, originals, ours, outcome, random_conversation, reference, twins

EVERY_TEMPLATE = pytest.mark.parametrize("name", conversations.trl_templates())
SEEDS = 12


def source_of(name):
    return conversations.trl_templates()[name]


def cases(name, *, tidy=False):
    return fixed_conversations() + [random_conversation(f"{name} {seed}", tidy=tidy) for seed in range(SEEDS)]


def or_none(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except ValueError:
        return None


def test_all_are_there():
    assert (len(originals()), len(twins())) == (108, 94)


@EVERY_TEMPLATE
def test_text_and_ids_equal_transformers(name):
    chat, rng, rendered = ours().chat(source_of(name)), random.Random(name), 0
    for messages, tools in cases(name):
        options = rng.choice([{}, {"add_generation_prompt": True}, {}, {"continue_final_message": True}])
        options |= rng.choice([{}, {}, {"enable_thinking": True}, {"enable_thinking": False}]) | {"tools": tools}
        messages = messages[:-1] or messages if "add_generation_prompt" in options else messages
        text = outcome(
            reference().apply_chat_template, messages, chat_template=source_of(name), tokenize=False, **options
        )
        assert or_none(chat.render, messages, **options) == text, (messages, options)
        if text is not None:
            ids = reference().encode(text, add_special_tokens=False)
            assert chat.encode(messages, sanitize=False, **options) == ids
            assert "<think>" in str(messages) or chat.encode(messages, **options) == ids, (messages, options)
            rendered += 1
    assert rendered >= 2


def reference_mask(name, messages, **options):
    options |= {"chat_template": source_of(name), "return_assistant_tokens_mask": True}
    return outcome(lambda: reference().apply_chat_template(messages, **options)["assistant_masks"])


def mask_pairs(name, chat):
    """Yields the ids, our mask and transformers' mask, where the template keeps the whole conversation."""
    for messages, tools in cases(name, tidy=True):
        # A prompt that turns thinking off contradicts data that has reasoning.
        options = {"tools": tools, "enable_thinking": bool(re.search(r"R\dz|R\d\dz", str(messages)))}
        expected = reference_mask(name, messages, **options)
        try:
            batch = chat.encode_batch([messages], **options)
        except ValueError as error:
            assert expected is None or "leaves out" in str(error)
        else:
            yield batch.ids, batch.mask, np.array(expected, bool)


@pytest.mark.parametrize("name", twins())
def test_generation_tags_give_the_masks_of_transformers(name):
    pairs = list(mask_pairs(name, ours().chat(source_of(name))))
    assert len(pairs) >= 2
    assert all(mask.tolist() == expected.tolist() for _, mask, expected in pairs)


def test_twins_get_their_own_masks_without_their_tags():
    differences = {}
    for name in twins():
        pairs = list(mask_pairs(name, ours().chat(conversations.without_tags(source_of(name)))))
        assert len(pairs) >= 2
        texts = {ours().decode([token]) for ids, mask, expected in pairs for token in ids[mask != expected]}
        if texts:
            differences[name] = texts
    assert len(twins()) - len(differences) >= 85, differences
    assert {text.strip() for text in itertools.chain(*differences.values())} <= {"", "<think>", "</think>"}, differences


@pytest.mark.parametrize("name", originals())
def test_the_assistants_text_is_trained_on_and_no_other(name):
    chat, checked = ours().chat(source_of(name)), 0
    for messages, tools in cases(name) + cases(name, tidy=True)[-SEEDS:]:
        text = or_none(chat.render, messages, tools=tools)
        try:
            batch = chat.encode_batch([messages], tools=tools)
        except ValueError as error:
            missing = [word for word in re.findall(r"[AQSTC]\d+z", str(messages)) if word not in (text or "")]
            assert missing or not re.search(r"[AC]\d+z", text), (messages, error)
            continue
        trained = ours().decode(batch.ids[batch.mask])
        untrained = ours().decode(batch.ids[~batch.mask])
        assert not re.findall(r"[QST]\d+z", trained) and not re.findall(r"[ARC]\d+z", untrained), messages
        assert all(word in text for word in re.findall(r"[QSTC]\d+z", str(messages)))
        checked += 1
    assert checked >= 2
