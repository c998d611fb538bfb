"""install_as_tiktoken, under the real libraries that depend on tiktoken."""

import json
import pickle
import textwrap
from pathlib import Path

import pytest
import resources
from support import run_python, theirs

# Each sets `result`, and `encoding` to the object that did the work.
DEPENDANTS = {
    "langchain": """
        from langchain_text_splitters import RecursiveCharacterTextSplitter, TokenTextSplitter
        splitter = TokenTextSplitter(model_name="gpt-4o", chunk_size=50, chunk_overlap=10)
        recursive = RecursiveCharacterTextSplitter.from_tiktoken_encoder("cl100k_base", chunk_size=80, chunk_overlap=0)
        result, encoding = [splitter.split_text(text), recursive.split_text(text)], splitter._tokenizer
    """,
    "llama_index": """
        del os.environ["TIKTOKEN_CACHE_DIR"]  # it names its own folder, for the length of one call
        from llama_index.core.node_parser import TokenTextSplitter
        from llama_index.core.utils import get_tokenizer
        tokenizer = get_tokenizer()
        result = [tokenizer(text + "<|endoftext|>"), TokenTextSplitter(chunk_size=64, chunk_overlap=8).split_text(text)]
        encoding = tokenizer.func.__self__
    """,
    "chonkie": """
        import chonkie, tiktoken
        encoding = tiktoken.get_encoding("gpt2")
        chunks = chonkie.TokenChunker(encoding, chunk_size=16)(text)
        result = [[(chunk.text, chunk.token_count) for chunk in chunks]]
    """,
    **{
        name: f"""
        from llama_models.{name}.tokenizer import Tokenizer
        tokenizer = Tokenizer.get_instance()
        ids = tokenizer.encode(text + "<|begin_of_text|>", bos=True, eos=True, allowed_special="all")
        result, encoding = [ids, tokenizer.decode(ids), tokenizer.n_words], tokenizer.model
    """
        for name in ("llama3", "llama4")
    },
}


def run_dependant(name, path, prelude):
    code = f"""
        import json, os, sys
        def refuse_network(event, _):
            assert event not in ("socket.connect", "socket.getaddrinfo"), "a test tried to use the network"
        sys.addaudithook(refuse_network)
        {prelude}
        with open({str(path)!r}, encoding="utf-8", newline="") as file:
            text = file.read()
        {DEPENDANTS[name]}
        print(json.dumps([result, type(encoding).__module__, "tiktoken._tiktoken" in sys.modules]))
    """
    return json.loads(run_python(textwrap.dedent(code), "-W", "ignore"))


@pytest.mark.parametrize("name", DEPENDANTS)
def test_a_dependant_gets_what_it_gets_with_tiktoken(name, tmp_path):
    path = tmp_path / "text"
    path.write_bytes("\n".join("".join(resources.real_text(kind))[:30_000] for kind in resources.TEXTS).encode())
    expected, *stock = run_dependant(name, path, "")
    result, *replaced = run_dependant(name, path, "import fastbpe; fastbpe.install_as_tiktoken()")
    assert (stock, replaced) == (["tiktoken.core", True], ["fastbpe.core", False])
    assert len(result[0]) > 1000
    assert result == expected


@pytest.mark.parametrize("installed", [True, False])
def test_submodules(installed):
    # Without `site`, no installed package can be found.
    code = f"""
        import importlib.util, sys
        sys.path.append({str(resources.ROOT)!r})
        assert bool(importlib.util.find_spec("tiktoken")) == {installed}
        import fastbpe
        fastbpe.install_as_tiktoken()
        fastbpe.install_as_tiktoken()
        import tiktoken.core, tiktoken.registry
        from tiktoken.load import load_tiktoken_bpe
        from tiktoken.model import MODEL_TO_ENCODING
        assert load_tiktoken_bpe is fastbpe.load.load_tiktoken_bpe and importlib.util.find_spec("tiktoken")
        enc = tiktoken.get_encoding(MODEL_TO_ENCODING["gpt2"])
        assert isinstance(enc, tiktoken.core.Encoding) and enc is fastbpe.get_encoding("gpt2")
        print(len(tiktoken.list_encoding_names()))
    """
    assert run_python(code, *["-S"] * (not installed)) == "7"


def test_too_late():
    code = """
        import tiktoken, fastbpe, sys
        try:
            fastbpe.install_as_tiktoken()
        except RuntimeError as error:
            print(sys.modules["tiktoken"] is tiktoken, error)
    """
    assert run_python(code).startswith("True It is too late")


def test_tiktokens_pickles_load(tmp_path):
    path = str(tmp_path / "pickle")
    Path(path).write_bytes(pickle.dumps(theirs("gpt2")))
    code = f"""
        import pickle, pathlib, fastbpe
        fastbpe.install_as_tiktoken()
        print(pickle.loads(pathlib.Path({path!r}).read_bytes()).truncate("hello world", 1))
    """
    assert run_python(code) == "hello"


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_of_the_stand_in_loads_in_any_process(protocol):
    code = f"""
        import pickle, fastbpe
        fastbpe.install_as_tiktoken()
        print(pickle.dumps(fastbpe.get_encoding("gpt2"), {protocol}).hex())
    """
    assert pickle.loads(bytes.fromhex(run_python(code))).count("hello world") == 2
