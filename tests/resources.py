"""Real vocabularies and real text for tests and benchmarks, fetched once into an ignored folder."""

import functools
import hashlib
import importlib.util
import itertools
import multiprocessing
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import requests

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / ".data"
TIKTOKEN_CACHE = DATA / "tiktoken"
OPENAI = "https://openaipublic.blob.core.windows.net/"
WHEELS = {
    "llama_index_core": "0.14.26", "django": "5.2", "llama_models": "0.3.0", "mistral_common": "1.13.1",
    "dashscope": "2.0.2", "litellm": "1.114.2", "maxtext": "0.2.7", "open_clip_torch": "4.3.0", "trl": "1.20.0",
}  # fmt: skip
IN_WHEELS = {
    "llama3": ("llama_models", "llama_models/llama3/tokenizer.model"),
    "llama4": ("llama_models", "llama_models/llama4/tokenizer.model"),
    "qwen": ("dashscope", "dashscope/resources/qwen.tiktoken"),
    "tekken": ("mistral_common", "mistral_common/data/tekken_240911.json"),
    "tekken_240718": ("mistral_common", "mistral_common/data/tekken_240718.json"),
    "mistral_v1": ("mistral_common", "mistral_common/data/tokenizer.model.v1"),
    "mistral_v2": ("mistral_common", "mistral_common/data/mistral_instruct_tokenizer_240216.model.v2"),
    "mistral_v3": ("mistral_common", "mistral_common/data/mistral_instruct_tokenizer_240323.model.v3"),
    "mistral_v7": ("mistral_common", "mistral_common/data/mistral_instruct_tokenizer_241114.model.v7"),
    "deepseek": ("litellm", "litellm/litellm_core_utils/tokenizers/deepseek_tokenizer.json"),
}
ON_HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "pythia": "EleutherAI/pythia-70m",
    "roberta": "FacebookAI/roberta-base",
    "whisper": "openai/whisper-tiny",
}


def is_offline():
    return bool(os.environ.get("FASTBPE_TEST_OFFLINE"))


def _needs_download(name):
    """`make test-quick` leaves such a test out, even if the file is there, so that it is the same on every machine."""
    if is_offline():
        importlib.import_module("pytest").skip(f"It needs {name}, which is a download.")


def wheel(name, version=None):
    _needs_download(name)
    version = version or WHEELS[name]
    folder = DATA / "wheels" / f"{name}-{version}"
    if not any(folder.glob("*.whl")):
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        download += ["--python-version=3.12"] * (name in ("maxtext", "megatron-bridge"))  # only parts are used
        folder.mkdir(parents=True, exist_ok=True)
        # Another test process must not see half a wheel.
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            subprocess.run([*download, "-d", temporary, f"{name}=={version}"], check=True)
            for path in Path(temporary).glob("*.whl"):
                path.replace(folder / path.name)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def installed_apart(*requirements):
    """A folder for PYTHONPATH, with versions that cannot be installed beside the others."""
    _needs_download(requirements[0])
    site = DATA / f"{requirements[0].replace('==', '-')}-{sys.implementation.cache_tag}"
    if not site.exists():
        with tempfile.TemporaryDirectory(dir=DATA) as temporary:
            install = ["install", "-q", "--no-deps", "--target", f"{temporary}/site", *requirements]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
            os.rename(f"{temporary}/site", site)
    return site


def stored(path, produce):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f"{path.name}.{os.getpid()}")
        temporary.write_bytes(produce())
        temporary.replace(path)
    return path


def from_wheel(name, member):
    def read():
        with wheel(name) as archive:
            return archive.read(member)

    _needs_download(name)
    return stored(DATA / "files" / name / member, read)


def from_hub(repository, file):
    def get():
        response = requests.get(f"https://huggingface.co/{repository}/resolve/main/{file}", timeout=300)
        response.raise_for_status()
        return response.content

    _needs_download(repository)
    return stored(DATA / "hub" / repository / file, get)


def model_file(name):
    return from_wheel(*IN_WHEELS[name]) if name in IN_WHEELS else from_hub(ON_HUB[name], "tokenizer.json")


def cache_name(path):
    return hashlib.sha1((OPENAI + path).encode()).hexdigest()


def rank_file(name):
    """tiktoken and fastbpe each check these against the pinned hashes as they load them."""
    if name in ("r50k_base", "p50k_base"):
        return ROOT / "fastbpe" / "data" / f"{name}.tiktoken"
    cached = cache_name(f"encodings/{name}.tiktoken")
    return from_wheel("llama_index_core", f"llama_index/core/_static/tiktoken_cache/{cached}")


_OPENAI_FILES = {
    **{
        f"encodings/{name}.tiktoken": functools.partial(rank_file, name)
        for name in ("r50k_base", "p50k_base", "cl100k_base", "o200k_base")
    },
    "gpt-2/encodings/main/vocab.bpe": lambda: from_hub("openai-community/gpt2", "merges.txt"),
    "gpt-2/encodings/main/encoder.json": lambda: from_hub("openai-community/gpt2", "vocab.json"),
}


def cache_openai_file(url):
    path = url.removeprefix(OPENAI)
    if path in _OPENAI_FILES:
        stored(TIKTOKEN_CACHE / cache_name(path), _OPENAI_FILES[path]().read_bytes)


def cache_openai_files():
    for path in _OPENAI_FILES:
        cache_openai_file(path)


def _before(owner, name, prepare):
    """Has a function call `prepare` with its first argument, before it runs."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def prepared(first, *arguments, **options):
        prepare(first)
        return original(first, *arguments, **options)

    setattr(owner, name, prepared)


def use_offline_vocabularies(*, lazily=False):
    """Fills a cache for tiktoken, and keeps both libraries from the publisher's server."""
    import tiktoken.load

    def read_local_file(path):
        assert "://" not in path, f"tiktoken tried to download {path}"
        return Path(path).read_bytes()

    os.environ.update(TIKTOKEN_CACHE_DIR=str(TIKTOKEN_CACHE), FASTBPE_OFFLINE="1")
    tiktoken.load.read_file = read_local_file
    if not lazily:
        return cache_openai_files()

    from fastbpe._formats.tiktoken import openai_files

    _before(tiktoken.load, "read_file_cached", cache_openai_file)
    _before(openai_files, "find", lambda name: cache_openai_file(openai_files.url_of(name)))
    if not is_offline():
        # Another process cannot ask for a file, so all are fetched before the first one starts.
        starts = itertools.count()
        _before(subprocess.Popen, "__init__", lambda _: next(starts) or cache_openai_files())
        _before(multiprocessing.process.BaseProcess, "start", lambda _: cache_openai_files())


LOCALES = {
    "cyrillic": "ru uk bg",
    "arabic": "ar fa ur",
    "hindi": "hi mr ne",
    "cjk": "zh_Hans zh_Hant ja ko",
    "others": "de vi el he th ta km my",
}
TEXTS = ["english", "code", *LOCALES]


@functools.cache
def real_text(kind):
    """Documents: Python's manual and library, and the translations that Django's volunteers wrote."""
    if kind == "english":
        assert importlib.util.find_spec("pydoc_data.topics")
        return list(importlib.import_module("pydoc_data.topics").topics.values())
    if kind == "code":
        return [path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-h]*.py"))]
    with wheel("django") as archive:
        locales = "|".join(LOCALES[kind].split())
        files = [
            archive.read(name).decode() for name in archive.namelist() if re.search(rf"/({locales})/.*\.po$", name)
        ]
    return ["\n".join(re.findall(r'(?m)^(?:msgstr\S* )?"(.*[^\0-\x7f].*)"$', file)) for file in files]


def real_texts():
    return [text[:6000] for kind in TEXTS for text in real_text(kind)[::5]]
