"""Real chat templates, a vocabulary that has all their control tokens, and conversations to give them."""

import functools
import itertools
import json
import random
import re
from pathlib import PurePosixPath

import resources
import tokenizers

import fastbpe

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Gets the {thing}.",
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "A city's name, such as Zürich."},
                    "days": {"type": "integer", "description": "How many."},
                    "units": {"type": "array", "items": {"type": "string", "enum": ["C", "F"]}},
                },
                "required": ["city"],
            },
        },
    }
    for name, thing in (("get_weather", "weather"), ("get_time", "time"))
]
CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
_MARKUP = re.compile(r"<[|｜][^<>\s]+>|<[^<>\s]+[|｜]>|</?[a-zA-Z_:]{3,}>|\[/?g?[A-Z_]{3,}\]")
_BUILT_FROM_ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>"]
_FILLERS = [
    "the cat",
    " naïve 中文 🦊",
    "\n",
    "\n\n",
    "  ",
    "a < b & 'c' > \"d\"",
    "{{ x }} {% y %}",
    "\\n",
    "12.5%s",
    ".",
]


@functools.cache
def trl_templates():
    with resources.wheel("trl") as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"trl/chat_templates/.*\.jinja", name)]
        return {PurePosixPath(name).stem: archive.read(name).decode() for name in sorted(names)}


def originals():
    return [name for name in trl_templates() if not name.endswith("_training")]


def twins():
    return [name for name in trl_templates() if name.endswith("_training")]


def without_tags(source):
    """Other tags take their places, so that the white space around them is trimmed as before."""
    source = re.sub(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})", r"\1if true\2", source)
    return re.sub(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})", r"\1endif\2", source)


def markup_in(source):
    without_comments = re.sub(r"(?s)\{#.*?#\}", "", source)
    return sorted(set(_MARKUP.findall(without_comments.replace("\\n", "\n"))))


def tokenizer_with(tokens, normalizer=None, normalized=False):
    """A small byte-level tokenizer of transformers. Tokens without a bar are added, but not special."""
    import transformers

    backend = tokenizers.Tokenizer.from_str(_small_vocabulary())
    backend.normalizer = normalizer
    for text in dict.fromkeys(["<s>", "</s>", *tokens]):
        special = "|" in text or text in ("<s>", "</s>")
        backend.add_tokens([tokenizers.AddedToken(text, special=special, normalized=normalized)])
    return transformers.TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


@functools.cache
def _small_vocabulary():
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator([*resources.real_text("english")[:10], "\n\n" * 9], 1000, show_progress=False)
    return json.dumps(json.loads(trained.to_str()) | {"post_processor": None})  # it would trim the offsets


@functools.cache
def reference():
    """It has the control tokens of all TRL's templates."""
    return tokenizer_with([*_BUILT_FROM_ROLES, *markup_in("\n".join(trl_templates().values()))])


@functools.cache
def ours():
    return fastbpe.from_transformers(reference())


def user(content, **others):
    return {"role": "user", "content": content, **others}


def assistant(content, **others):
    return {"role": "assistant", "content": content, **others}


def system(content):
    return {"role": "system", "content": content}


def call(name="get_weather", number=0, **arguments):
    function = {"name": name, "arguments": arguments or {"city": "Oslo"}}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def result(content, name="get_weather", number=0):
    return {"role": "tool", "name": name, "tool_call_id": f"call{number:05}", "content": content}


def in_parts(messages):
    def parts(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    return [message | {"content": parts(message.get("content"))} for message in messages]


def with_text_arguments(messages):
    def as_text(one):
        return one | {"function": one["function"] | {"arguments": json.dumps(one["function"]["arguments"])}}

    return [
        message | {"tool_calls": list(map(as_text, message["tool_calls"]))} if message.get("tool_calls") else message
        for message in messages
    ]


def fixed_conversations():
    """Each is its messages and its tools. A word such as Q1z shows who wrote each text."""
    plain = [user("Q1z one"), assistant("A1z two"), user("Q2z three"), assistant("A2z four")]
    thought = [*plain[:3], assistant("A2z four", reasoning_content="R1z hmm")]
    one_call = [user("Q1z"), assistant("", tool_calls=[call(city="C1z")]), result("T1z"), assistant("A1z")]
    calls = [call(city="C1z"), call("get_time", 1, city="C2z", days=2)]
    parallel = [user("Q1z"), assistant("", tool_calls=calls), result("T1z"), result("T2z", "get_time", 1)]
    as_strings = [
        (plain[:2], None),
        (plain, None),
        ([system("S1z rules"), *plain], None),
        (thought, None),
        (one_call, TOOLS),
        (one_call[:2], TOOLS),
        ([system("S1z"), *parallel, assistant("A1z"), user("Q2z"), assistant("A2z")], TOOLS),
    ]
    return [
        *as_strings,
        *((in_parts(messages), tools) for messages, tools in (as_strings[1], as_strings[2], as_strings[4])),
        (with_text_arguments(one_call), TOOLS),
    ]


def random_conversation(seed, *, tidy=False):
    """A tidy one has the order of roles that most templates accept, and no think block inside its content."""
    rng = random.Random(seed)
    numbers = itertools.count(1)

    def text(letter):
        edges = ["", ""] if tidy else rng.choices(["", "", " ", "\n"], k=2)
        return f"{edges[0]}{letter}{next(numbers)}z {''.join(rng.choices(_FILLERS, k=rng.randrange(3)))}x{edges[1]}"

    def reply(**others):
        if rng.random() < 0.3:
            others[rng.choice(["reasoning_content", "thinking", "reasoning"])] = text("R")
        if "tool_calls" in others:
            return assistant(rng.choice(["", "", text("A")] + ([] if tidy else [None])), **others)
        thinks = not tidy and rng.random() < 0.1
        return assistant(f"<think>\n{text('R')}\n</think>\n\n" * thinks + text("A"), **others)

    tools = rng.choice([None, TOOLS, TOOLS[:1]])
    messages = [system(text("S"))] if rng.random() < 0.5 else []
    for _ in range(rng.randint(1, 3)):
        messages.append(user(text("Q")))
        while tools and rng.random() < 0.5:
            arguments = [{"city": text("C"), "days": 3, "units": ["C"]}, {"city": text("C")}]
            calls = [call(number=next(numbers), **one) for one in arguments[: rng.randint(1, 2)]]
            messages.append(reply(tool_calls=calls))
            messages += [result(text("T"), number=int(one["id"][4:])) for one in calls]
        messages.append(reply())
    if not tidy and rng.random() < 0.3:
        position = rng.randrange(len(messages))
        strangers = [system(text("S")), user(text("Q")), {"role": "developer", "content": text("S")}]
        messages[position : position + 1] = rng.choice([[], [rng.choice(strangers), messages[position]]])
    if rng.random() < 0.25:
        messages = in_parts(messages)
        if not tidy and isinstance(messages[0]["content"], list):
            letter = "A" if messages[0]["role"] == "assistant" else "Q"
            messages[0]["content"] += [{"type": "image"}, {"type": "text", "text": text(letter)}]
    return (with_text_arguments(messages) if rng.random() < 0.15 else messages), tools


def outcome(function, *arguments, **options):
    """Returns the result, or None for an error. transformers lets a template's own exception through."""
    try:
        return function(*arguments, **options)
    except Exception:
        return None
