"""`max_tokens`, `extend` and the stop ids."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import conversations
import pytest
from conversations import CHATML, TOOLS, assistant, call, ours, result, system, user

from fastbpe.chat import masks


def chat_of(name):
    return ours().chat(conversations.trl_templates()[name])


def test_max_tokens_keeps_the_most_whole_turns_that_fit():
    chat = chat_of("qwen2_5")
    with_call = [user("Q2"), assistant("", tool_calls=[call()]), user("and quickly"), result("T"), assistant("A2")]
    turns = [[user("Q1 " * 9), assistant("A1")], with_call, *([user(f"Q{n}"), assistant("A")] for n in range(9))]
    turns.append([user("Last"), assistant("", tool_calls=[call()]), result("T")])
    choices = [
        chat.encode([system("S"), *(message for turn in turns[start:] for message in turn)], add_generation_prompt=True)
        for start in range(len(turns))
    ]
    messages = [system("S"), *(message for turn in turns for message in turn)]
    for most in range(len(choices[-1]), len(choices[0]) + 2):
        expected = next(ids for ids in choices if len(ids) <= most)
        assert chat.encode(messages, max_tokens=most, add_generation_prompt=True) == expected
    with pytest.raises(ValueError, match=f"take {len(choices[-1])} tokens"):
        chat.encode(messages, max_tokens=len(choices[-1]) - 1, add_generation_prompt=True)
    with pytest.raises(ValueError, match="1 or more"):
        chat.encode(messages, max_tokens=0)


def sampled_and_rest(chat, messages, reply, tools):
    """Divides the ids of a whole conversation where the model would have stopped in one reply."""
    model = chat._model(tools)
    rendered = model.renderer.render(messages, tools, True)
    end = next(end for message, _, end in masks.found_replies(rendered, model.turns) if message == reply)
    ids = ours().encode(rendered.text[:end].rstrip(), allowed_special="all")
    whole = chat.encode(messages, tools=tools, add_generation_prompt=True)
    assert whole[: len(ids)] == ids
    return ids, whole


@pytest.mark.parametrize("name", conversations.originals())
def test_extend_gives_what_encoding_the_whole_conversation_would(name):
    chat = chat_of(name)
    samples = chat._model(None).turns.samples
    say = samples.style.message
    earlier = [say("user", "Q1"), say("assistant", "A1"), say("user", "Q2")]
    cases = [(say("assistant", "A2"), [say("user", "Q3 <|user|></s>")], None)]
    if samples.has_results:
        answer = say("tool", "T", name="get_time", tool_call_id="call00001")
        cases.append((samples.style.calling([samples.style.call("get_time", "call00001")]), [answer], TOOLS))
    for reply, new, tools in cases:
        ids, whole = sampled_and_rest(chat, [*earlier, reply, *new], 3, tools)
        assert chat.extend(ids, new, history=[*earlier, reply], tools=tools) == whole
        try:
            assert chat.extend(ids, new, tools=tools) == whole
        except ValueError as error:
            assert "Pass those as `history`" in str(error) and (tools or "mistral" in name)
        if tools is None:  # a reply that ran out of tokens is closed
            assert chat.extend(ids[:-1], new, history=earlier) == whole
            assert ids[-1] in chat._model(None).closing_ids


def test_extend_never_encodes_the_sampled_ids_again():
    chat = chat_of("qwen3")
    prompt = chat.encode([user("Q")], add_generation_prompt=True)
    odd = [token for character in "<think>the</think>the" for token in ours().encode(character)]
    end, eos = ours().added_tokens["<|im_end|>"], ours().eos_token_id
    rest = ours().encode("\n<|im_start|>user\nQ2<|im_end|>\n<|im_start|>assistant\n", allowed_special="all")
    for closing, added in (([], [end]), ([end], []), ([eos], [])):
        assert chat.extend(prompt + odd + closing, [user("Q2")]) == prompt + odd + closing + added + rest


def test_a_template_that_needs_the_earlier_messages():
    chat = ours().chat("{% for m in messages %}{{ loop.index }}. {{ m.content }}</s>{% endfor %}")
    ids = chat.encode([user("a"), assistant("b")])
    with pytest.raises(ValueError, match="Pass those as `history`"):
        chat.extend(ids, [user("c")])
    assert ours().decode(chat.extend(ids, [user("c")], history=[user("a")])) == "1. a</s>2. b</s>3. c</s>"
    with pytest.raises(ValueError, match="leaves out the text of message 0"):
        chat_of("phi3").extend(ids, [result("T")])


@pytest.mark.parametrize(
    ("name", "stops"),
    [("qwen3", ["<|im_end|>"]), ("glm4moe", ["<|user|>", "<|observation|>"]), ("gptoss", ["<|return|>", "<|call|>"])],
)
def test_stop_ids(name, stops):
    assert [ours().decode([token]) for token in chat_of(name).stop_token_ids] == ["</s>", *stops]


def test_a_chat_is_shared_by_threads_and_pickled():
    chat = ours().chat(conversations.trl_templates()["qwen3"], enable_thinking=False, tools=TOOLS)
    batch = [[user(f"Q{number}"), assistant("A" * number)] for number in range(1, 200)]
    copy = pickle.loads(pickle.dumps(chat))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda one: copy.encode(one, add_generation_prompt=True), batch))
    assert found == [chat.encode(one, add_generation_prompt=True) for one in batch]
    assert "get_weather" in ours().decode(found[0]) and ours().decode(found[0]).endswith("</think>\n\n")


def test_the_callers_values_are_left_alone_and_not_kept():
    chat = ours().chat("{{ notes[0] }}" + CHATML)
    notes, messages = ["one"], [user("a", tool_calls=None)]
    assert chat.render(messages, notes=notes, continue_final_message=True).startswith("one")
    notes[0] = "two"
    assert chat.render(messages, notes=["one"]).startswith("one")
    assert messages == [user("a", tool_calls=None)] and type(messages[0]["content"]) is str


@pytest.mark.parametrize(
    ("arguments", "options", "error", "cause"),
    [
        (["hello"], {}, TypeError, "Expected a list of messages"),
        ([[[user("a")]]], {}, TypeError, "use encode_batch"),
        ([user("a")], {}, ValueError, "put it in a list"),
        ([[user("a")]], {"tokenize": False}, TypeError, "tokenize is not an argument"),
        ([[user("a")]], {"tools": [print]}, ValueError, "JSON schema"),
        ([[user("a")]], {"add_generation_prompt": True, "continue_final_message": True}, ValueError, "not both"),
    ],
)
def test_a_wrong_call(arguments, options, error, cause):
    with pytest.raises(error, match=cause):
        ours().chat(CHATML).encode(*arguments, **options)
