"""The same arguments, results and exception types as tiktoken's."""

import array
import copy
import enum
import importlib
import inspect
import pickle
import random
import sys

import numpy as np
import pytest
import tiktoken
from support import BYTES, FAMILIES, NAMES, custom, fresh, ours, random_texts, run_python, theirs

import fastbpe
from fastbpe import _core, registry

EOT = "<|endoftext|>"


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except Exception as error:
        return type(error)


def own_names(module):
    return [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and name != "TYPE_CHECKING"
        if name.isupper() or getattr(value, "__module__", "").startswith("tiktoken")
    ]


def assert_takes_the_same_arguments(mine, reference):
    mine = list(inspect.signature(mine).parameters.values())
    for ours_, theirs_ in zip(mine, inspect.signature(reference).parameters.values(), strict=False):
        assert (ours_.name, ours_.kind, ours_.default) == (theirs_.name, theirs_.kind, theirs_.default)
    assert len(mine) >= len(inspect.signature(reference).parameters)


@pytest.mark.parametrize("module", ["", ".core", ".load", ".model", ".registry"])
def test_modules_hold_what_tiktokens_hold(module, monkeypatch):
    monkeypatch.setattr(tiktoken.load, "read_file", lambda blobpath: None)
    mine, reference = importlib.import_module("fastbpe" + module), importlib.import_module("tiktoken" + module)
    for name in [*own_names(reference), *["read_file"] * (module == ".load")]:
        value = getattr(mine, name)
        if inspect.isfunction(getattr(reference, name)):
            assert_takes_the_same_arguments(value, getattr(reference, name))


def test_encoding_has_every_public_member():
    for name, member in vars(tiktoken.Encoding).items():
        if name[0] != "_" or name in ("__init__", "_encode_bytes", "_encode_single_piece"):
            assert hasattr(fastbpe.Encoding, name)
            if inspect.isfunction(member):
                assert_takes_the_same_arguments(getattr(fastbpe.Encoding, name), member)


@pytest.mark.parametrize("name", NAMES)
def test_attributes_and_vocabulary(name):
    mine, reference = fastbpe.get_encoding(name), theirs(name)
    assert mine is fastbpe.get_encoding(name)
    for attribute in "name n_vocab max_token_value eot_token special_tokens_set _special_tokens _pat_str".split():  # noqa: SIM905
        assert getattr(mine, attribute) == getattr(reference, attribute)
    assert list(mine._mergeable_ranks.items()) == list(reference._mergeable_ranks.items())
    assert repr(mine) == repr(reference)
    assert mine.token_byte_values() == reference.token_byte_values()
    for token in [*range(0, mine.n_vocab, 97), *range(mine.n_vocab - 1200, mine.n_vocab + 2)]:
        text = outcome(reference.decode_single_token_bytes, token)
        assert outcome(mine.decode_single_token_bytes, token) == outcome(mine.decode_bytes, [token]) == text
        assert mine.is_special_token(token) == reference.is_special_token(token)
        assert text is KeyError or mine.encode_single_token(text) == reference.encode_single_token(text)


def test_models():
    assert fastbpe.list_encoding_names() == tiktoken.list_encoding_names()
    assert fastbpe.model.MODEL_TO_ENCODING == tiktoken.model.MODEL_TO_ENCODING
    assert fastbpe.model.MODEL_PREFIX_TO_ENCODING == tiktoken.model.MODEL_PREFIX_TO_ENCODING
    for model in [*(prefix + "x" for prefix in tiktoken.model.MODEL_PREFIX_TO_ENCODING), "llama", "", None]:
        assert outcome(fastbpe.encoding_name_for_model, model) == outcome(tiktoken.encoding_name_for_model, model)
    assert fastbpe.encoding_for_model("gpt-4o") is fastbpe.get_encoding("o200k_base")
    for name in ("gpt-4o", None):
        assert outcome(fastbpe.get_encoding, name) is outcome(tiktoken.get_encoding, name) is ValueError


CALLS = [
    lambda e: e.encode(None),
    lambda e: e.encode(b"a"),
    lambda e: e.encode_ordinary(1),
    lambda e: e.encode(np.str_("é")),
    lambda e: e.encode(text="a", allowed_special=["a"]),
    lambda e: e.encode("a", allowed_special=None),
    lambda e: e.encode("a", allowed_special=EOT),
    lambda e: e.encode("a", allowed_special={1}),
    lambda e: e.encode(EOT, allowed_special={"unknown"}),
    lambda e: e.encode(EOT, disallowed_special=None),
    lambda e: e.encode(EOT, allowed_special="all", disallowed_special=[EOT]),
    lambda e: e.encode("a secret", disallowed_special={"secret"}),
    lambda e: e.encode_batch(["a", "a secret"], disallowed_special={"secret"}),
    lambda e: e.encode_batch(["a", EOT]),
    lambda e: e.encode_batch(iter(["a", EOT]), allowed_special="all", num_threads=1),
    lambda e: e.encode_batch("ab"),
    lambda e: e.encode_batch([]),
    lambda e: e.encode_batch([b"a"]),
    lambda e: e.encode_batch(["a"], num_threads=0),
    lambda e: e.encode_ordinary_batch([EOT, ""], num_threads=None),
    lambda e: e.encode_to_numpy(EOT),
    lambda e: (e.encode_to_numpy("").dtype, e.encode_to_numpy(EOT + "a", allowed_special="all").tolist()),
    lambda e: e.encode_single_token("two words"),
    lambda e: e.encode_single_token(b"\xff\xfe"),
    lambda e: e.encode_single_token(5),
    lambda e: e._encode_single_piece("hello world"),
    lambda e: e._encode_bytes("a"),
    lambda e: e.decode(iter([1])),
    lambda e: e.decode("12"),
    lambda e: e.decode(5),
    lambda e: e.decode([1.0]),
    lambda e: e.decode([[1]]),
    lambda e: e.decode([-1]),
    lambda e: e.decode([2**32]),
    lambda e: e.decode([2**31]),
    lambda e: e.decode([True, np.int64(5), 100257, 0]),
    lambda e: e.decode(range(900)),
    lambda e: e.decode(b"ab"),
    lambda e: e.decode(array.array("H", [5, 6])),
    lambda e: e.decode(np.array([])),
    lambda e: e.decode_batch(e.encode_batch(["a"], num_threads=1.5), num_threads=2.0),
    lambda e: e.decode(np.array([1.0])),
    lambda e: e.decode(np.array([[1]])),
    lambda e: e.decode(np.array([-100])),
    lambda e: e.decode(np.array([2**40])),
    lambda e: e.decode(np.array([100261], np.uint32)),
    lambda e: e.decode(np.arange(20_000)[::-3]),
    lambda e: [e.decode(np.arange(100, dtype=kind)) for kind in ("i1", "u1", "i2", "u2", "i4", "u8", ">i4", "O")],
    lambda e: e.decode([9468], "strict"),
    lambda e: [e.decode([64, 9468, 64], errors) for errors in ("ignore", "backslashreplace", "surrogateescape")],
    lambda e: e.decode([9468], errors="nonsense"),
    lambda e: e.decode([1], errors=None),
    lambda e: e.decode_batch([[1], [], [9468]], errors="ignore"),
    lambda e: e.decode_batch([[1], [100261]]),
    lambda e: e.decode_batch(np.ones((2, 3), int)),
    lambda e: e.decode_bytes_batch([[1], (9468,)], num_threads=2),
    lambda e: e.decode_tokens_bytes([1, 100257]),
    lambda e: e.decode_with_offsets([9468]),
    lambda e: e.decode_single_token_bytes(-1),
    lambda e: e.is_special_token("a"),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"line{call.__code__.co_firstlineno}")
def test_odd_and_bad_calls(call):
    assert outcome(call, ours("cl100k_base")) == outcome(call, theirs("cl100k_base"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"mergeable_ranks": {}},
        {"mergeable_ranks": {"a": 0}},
        {"mergeable_ranks": {b"a": 0.5}},
        {"mergeable_ranks": {b"a": -1}},
        {"mergeable_ranks": {b"a": 2**32}},
        {"special_tokens": {b"a": 300}},
        {"special_tokens": {"a": -1}},
        {"pat_str": None},
        {"pat_str": "("},
        {"explicit_n_vocab": 255},
        {"explicit_n_vocab": 257, "special_tokens": {"a": 300}},
    ],
    ids=str,
)
def test_bad_constructor_arguments(arguments):
    arguments = {"pat_str": ".", "mergeable_ranks": BYTES, "special_tokens": {}} | arguments
    assert outcome(fastbpe.Encoding, "x", **arguments) is outcome(tiktoken.Encoding, "x", **arguments)


@pytest.mark.parametrize("name", ["p50k_edit", "cl100k_base", "o200k_harmony"])
def test_special_tokens(name):
    rng = random.Random(0)
    mine, reference = ours(name), theirs(name)
    specials = sorted(reference.special_tokens_set)
    for _ in range(300):
        chosen = rng.sample(specials, 3)
        text = "".join(rng.choices([*chosen, chosen[0][:-1], "<|", "<", "a ", " ", "\n", "é"], k=rng.randrange(12)))
        options = {
            "allowed_special": rng.choice(["all", set(), set(chosen[:2])]),
            "disallowed_special": rng.choice(["all", (), chosen[1:]]),
        }
        assert outcome(mine.encode, text, **options) == outcome(reference.encode, text, **options)
    text = "".join(rng.choices([*specials[:5], "word"], k=100_000))
    assert mine.encode(text, allowed_special="all") == reference.encode(text, allowed_special="all")
    with pytest.raises(ValueError, match=r"disallowed special token '<\|endoftext\|>' in document 1"):
        mine.encode_batch(["a " * 200_000, "b " * 200_000 + EOT, specials[-1]])


def test_special_tokens_that_overlap_or_hold_spaces():
    specials = {"ab c": 300, "c d": 301, "é1": 302}
    mine, reference = custom(specials=specials), custom(specials=specials, library=tiktoken)
    for text in ("ab c d", "c dab cé1", "ab cé1" * 40_000):
        for allowed in ("all", {"ab c", "é1"}, {"c d"}):
            for disallowed in ("all", ()):
                options = {"allowed_special": allowed, "disallowed_special": disallowed}
                assert outcome(mine.encode, text, **options) == outcome(reference.encode, text, **options)


@pytest.mark.parametrize("name", FAMILIES)
def test_unstable_offsets_and_bytes(name):
    mine, reference = ours(name), theirs(name)
    rng = random.Random(0)
    for text in ["hello fanta", "a\n\n", "a \n \t", f"x{EOT}", f"x {EOT}\n", "é\u3000\u3000", *random_texts(25, 14)]:
        stable, completions = reference.encode_with_unstable(text, allowed_special="all")
        assert mine.encode_with_unstable(text, allowed_special="all") == (stable, sorted(map(list, completions)))
    for text in random_texts(400, 60):
        ids = reference.encode(text)
        assert mine.decode_with_offsets(ids) == reference.decode_with_offsets(ids)
        data = text.encode()[: rng.randrange(80)] + rng.choice([b"", b"\xff", b"\x80 more"])
        assert mine._encode_bytes(data) == reference._encode_bytes(data)


def test_subclasses_and_patched_instances():
    class Shouting(fastbpe.Encoding):
        def __init__(self):
            super().__init__("shouting", pat_str=".", mergeable_ranks=BYTES, special_tokens={})
            self.extra = 1

        def encode(self, text, **options):
            return super().encode(text.upper(), **options)

        def decode(self, tokens, errors="replace"):
            return super().decode(tokens, errors).lower()

    assert Shouting().encode_batch(["a"]) == [[65]]
    assert Shouting().decode_batch([[65]]) == ["a"]
    assert type(copy.copy(Shouting())) is Shouting

    patched = fresh("gpt2")
    patched.encode = lambda text, **_: fastbpe.Encoding.encode(patched, text, allowed_special="all")
    assert patched.encode_batch([EOT]) == [patched.encode(EOT)] == [[50256]]
    with pytest.raises(TypeError, match="__init__"):
        fastbpe.Encoding.__new__(fastbpe.Encoding).encode("a")


@pytest.mark.parametrize("library", [fastbpe, tiktoken])
def test_other_ways_to_subclass_and_wrap(library):
    class Marking(library.Encoding):
        def __init__(self, name, **options):
            super().__init__(name, **options)
            self._engine, self.bos = "mine", self._special_tokens["<s>"]

        def encode(self, text, *, allowed_special=frozenset(), disallowed_special="all"):
            return [self.bos, *super().encode(text, allowed_special=allowed_special | {"<s>"}, disallowed_special=())]

    class Borrowing(library.Encoding):
        def __init__(self, other):
            self.__dict__.update(other.__dict__)

    class Proxy:
        def __getattr__(self, name):
            return getattr(marking, name)

    marking = Marking("x", pat_str=".", mergeable_ranks=BYTES, special_tokens={"<s>": 256})
    assert copy.deepcopy(marking).encode_batch(["a"], allowed_special="all") == [[256, 97]]
    assert Borrowing(marking).encode("a") == library.Encoding.encode(Proxy(), "a") == [97]


@pytest.mark.parametrize("wrong", [None, 1, "text", object()], ids=type)
def test_native_methods_refuse_the_wrong_self(wrong):
    kinds = [kind for kind in vars(_core).values() if isinstance(kind, type) and kind.__module__ == _core.__name__]
    methods = [getattr(kind, name) for kind in kinds for name in vars(kind) if inspect.isroutine(getattr(kind, name))]
    assert len(methods) > 25
    for method in methods:
        for arguments in [(), ("a",), ([1],), (1,), (b"a",), ("a", set(), ())]:
            assert outcome(method, wrong, *arguments) is TypeError, method


def test_special_tokens_named_by_a_subclass_of_str():
    end = enum.Enum("Marker", {"END": "<|end|>"}, type=str).END
    assert custom(specials={end: 256}).encode("<|end|>" * 30_000, allowed_special="all") == [256] * 30_000


def test_extending_an_encoding_as_tiktoken_documents():
    base = ours("cl100k_base")
    extended = custom(base._mergeable_ranks, base._pat_str, {**base._special_tokens, "<|im_start|>": 100264})
    assert extended.encode("<|im_start|>hello", allowed_special="all") == [100264, 15339]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_and_copy(protocol):
    for encoding in (ours("p50k_edit"), custom({b"a": 9, b"": 2, b"aa": 2**31}, "a+", {"<é>": 3})):
        for twin in (pickle.loads(pickle.dumps(encoding, protocol)), copy.deepcopy(encoding)):
            assert (twin.name, twin._pat_str) == (encoding.name, encoding._pat_str)
            assert twin._special_tokens == encoding._special_tokens
            assert twin._mergeable_ranks == encoding._mergeable_ranks
            assert twin.encode("aaa") == encoding.encode("aaa")


def test_tiktokens_pickled_states_load():
    for reference in (theirs("gpt2"), custom(library=tiktoken)):
        encoding = fastbpe.Encoding.__new__(fastbpe.Encoding)
        encoding.__setstate__(reference.__getstate__())
        assert encoding.encode("hello") == reference.encode("hello")


def test_damaged_and_future_pickles_are_refused():
    state = custom().__getstate__()
    with pytest.raises(ValueError, match="Upgrade"):
        custom().__setstate__(state | {"fastbpe_format": 99})
    with pytest.raises(ValueError, match="damaged"):
        custom().__setstate__(state | {"data": state["data"][:-1] + b"?"})


@pytest.fixture
def add_plugin(tmp_path, monkeypatch):
    def add(source):
        (tmp_path / "tiktoken_ext").mkdir()
        (tmp_path / "tiktoken_ext" / "mine.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.setattr(registry, "ENCODING_CONSTRUCTORS", None)
    monkeypatch.setattr(registry, "ENCODINGS", {})
    yield add
    sys.modules.pop("tiktoken_ext.mine", None)


def test_a_third_party_encoding(add_plugin):
    add_plugin(
        "ENCODING_CONSTRUCTORS = {'mine': lambda: dict("
        "name='mine', pat_str='.+', mergeable_ranks={b'a': 0, b'aa': 1}, special_tokens={})}"
    )
    assert fastbpe.list_encoding_names() == [*NAMES, "mine"]
    assert fastbpe.get_encoding("mine").encode("aaa") == [1, 0]
    assert fastbpe.Encoding(**registry.ENCODING_CONSTRUCTORS["gpt2"]()).encode("hello") == [31373]


@pytest.mark.parametrize(
    ("source", "message"), [("ENCODING_CONSTRUCTORS = {'gpt2': dict}", "Duplicate"), ("", "does not define")]
)
def test_a_broken_plugin(add_plugin, source, message):
    add_plugin(source)
    with pytest.raises(ValueError, match=message):
        fastbpe.list_encoding_names()
    assert fastbpe.get_encoding("gpt2").encode("hello") == [31373]


def test_heavy_modules_are_imported_only_when_needed():
    code = """
        import sys, fastbpe
        enc = fastbpe.get_encoding("o200k_base")
        enc.decode(enc.encode("hello"))
        print(sorted({"numpy", "regex", "requests", "tiktoken"} & sys.modules.keys()))
    """
    assert run_python(code) == "[]"
