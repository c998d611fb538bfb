"""Reading the tokenizer in a GGUF file, as the tokenizer that it was converted from."""

from __future__ import annotations

from array import array
from typing import Any, NamedTuple

from fastbpe._formats import gguf_metadata, known_tokenizers, limits, pieces, templates, tokenizer_json
from fastbpe._formats.fields import REQUIRED, damaged, unsupported
from fastbpe._formats.known_tokenizers import byte_level, split
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.pieces import BYTE, CONTROL, NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from fastbpe._formats.settings import Settings
from fastbpe._spec import SPACE_MARK, AddedToken, Spec, patterns

PREFIX = "tokenizer.ggml."


class Family(NamedTuple):
    """What `tokenizer.ggml.pre` stands for."""

    steps: list[dict[str, Any]]
    whole_pieces: bool = False
    composes: bool = False  # it has the normalizer NFC
    adds_bos: bool = False  # unless the file says


def _only(*regexes: str) -> list[dict[str, Any]]:
    return [*map(split, regexes), byte_level(False)]


_GPT2 = [byte_level(True)]
_LONE_DIGITS = [{"type": "Digits", "individual_digits": True}, *_GPT2]
_FALCON = [
    {"type": "Punctuation", "behavior": "Contiguous"},
    *_GPT2,
    {"type": "Digits", "individual_digits": False},
    split("[0-9][0-9][0-9]"),
]
FAMILIES = {
    name: family
    for names, family in {
        "gpt-2 phi-2 roberta-bpe": Family(_GPT2),
        "olmo mpt": Family(_GPT2, composes=True),
        "llama3 llama-v3 llama-bpe": Family(_only(patterns.LLAMA3), whole_pieces=True, adds_bos=True),
        "dbrx": Family(_only(patterns.LLAMA3)),
        "glm4": Family(_only(patterns.LLAMA3), whole_pieces=True),
        "qwen2 deepseek-r1-qwen": Family(_only(patterns.QWEN2), composes=True),
        "qwen35": Family(_only(patterns.QWEN3_5), composes=True),
        "gpt-4o llama4": Family(_only(patterns.O200K), whole_pieces=True),
        "tekken pixtral": Family(_only(patterns.TEKKEN), whole_pieces=True, adds_bos=True),
        "kimi-k2": Family(_only(patterns.KIMI), whole_pieces=True),
        "deepseek-v3": Family(_only(*(str(one.pattern) for one in patterns.DEEPSEEK))),
        "smollm starcoder refact": Family(_LONE_DIGITS),
        "command-r": Family(_LONE_DIGITS, composes=True),
        "falcon": Family(_FALCON),
    }.items()
    for name in names.split()
}


class _Vocabulary:
    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        if f"{PREFIX}tokens" not in metadata:
            raise ValueError("it is a GGUF file with no tokenizer. Of a model in several parts, use the first.")
        self.texts = self.strings("tokens")
        limits.check_count(len(self.texts), "tokens")
        kinds = self.each("token_type", int, [NORMAL] * len(self.texts))
        if not self.texts or not set(kinds) <= set(range(NORMAL, BYTE + 1)):
            damaged("it has no tokens, or one of an unknown type")
        self.kinds = bytes(kinds)

    def value(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        value = self._metadata.get(PREFIX + key, default)
        if value is REQUIRED or (value is not default and type(value) is not kind):
            damaged(f"{PREFIX}{key} is missing, or has the wrong type")
        return value

    def name(self, key: str) -> str:
        return str(self.value(key, bytes, b""), "utf-8", "replace")

    def listed(self, key: str, kind: type, default: Any = REQUIRED) -> list[Any]:
        values: list[Any] = self.value(key, list, default)
        return values if set(map(type, values)) <= {kind} else damaged(f"{PREFIX}{key} has the wrong type")

    def each(self, key: str, kind: type, default: Any = REQUIRED) -> list[Any]:
        values = self.listed(key, kind, default)
        return (
            values
            if len(values) == len(self.texts)
            else damaged(f"{PREFIX}{key} does not have one value for each token")
        )

    def strings(self, key: str) -> list[str]:
        try:
            return list(map(bytes.decode, self.listed(key, bytes)))
        except UnicodeDecodeError as error:
            damaged(f"{PREFIX}{key} has {error.object!r:.60}, which is not UTF-8")

    def marker(self, role: str, usual: str | None = None) -> templates.Marker | None:
        token = self.value(f"{role}_token_id", int, self.texts.index(usual) if usual in self.texts else None)
        return (self.texts[token], token) if token is not None and 0 <= token < len(self.texts) else None

    def template(self, adds_bos: bool, adds_eos: bool) -> dict[str, Any] | None:
        bos = self.marker("bos", "<s>") if self.value("add_bos_token", bool, adds_bos) else None
        eos = self.marker("eos", "</s>") if self.value("add_eos_token", bool, adds_eos) else None
        if bos and eos and self.value("add_sep_token", bool, False):
            return templates.with_separator("RobertaProcessing", bos, eos)
        return templates.around_each_text(bos, eos)

    def ids(self, texts: list[str]) -> dict[str, int]:
        """Conversion fills a vocabulary up to the model's size with unused tokens."""
        ids = {text: token for token, text in enumerate(texts) if self.kinds[token] != UNUSED}
        if len(ids) + self.kinds.count(UNUSED) < len(texts):
            damaged("it lists a token twice")
        return ids

    def added_tokens(self, texts: list[str]) -> list[dict[str, Any]]:
        kinds = zip(texts, self.kinds, strict=True)
        return [
            {"content": text, "special": kind != USER_DEFINED, "normalized": False}
            for text, kind in kinds
            if kind in (CONTROL, UNKNOWN, USER_DEFINED)
        ]


def _byte_level_bpe(vocabulary: _Vocabulary) -> dict[str, Any]:
    name = vocabulary.name("pre")
    if name not in FAMILIES:
        unsupported(f"{PREFIX}pre = {name!r:.60}, which is none of {', '.join(sorted(FAMILIES))},")
    family = FAMILIES[name]
    if vocabulary.value("add_space_prefix", bool, False):
        unsupported(f"{PREFIX}add_space_prefix in a byte-level model")
    model = {"vocab": vocabulary.ids(vocabulary.texts), "merges": vocabulary.strings("merges")}
    return {
        "added_tokens": vocabulary.added_tokens(vocabulary.texts),
        "normalizer": {"type": "NFC"} if vocabulary.value("normalizer.nfc", bool, family.composes) else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": family.steps},
        "post_processor": vocabulary.template(family.adds_bos, False),
        "decoder": byte_level(True),
        "model": {"type": "BPE", "ignore_merges": family.whole_pieces, **model},
    }


def _wordpiece(vocabulary: _Vocabulary) -> dict[str, Any]:
    """Conversion takes the ## off a token that continues a word, and marks one that starts a word instead."""
    texts = [
        text[1:]
        if text.startswith(SPACE_MARK)
        else text
        if kind != NORMAL or text[:1] + text[-1:] == "[]"
        else "##" + text
        for text, kind in zip(vocabulary.texts, vocabulary.kinds, strict=True)
    ]
    start, end = vocabulary.marker("cls") or vocabulary.marker("bos", "[CLS]"), vocabulary.marker("seperator", "[SEP]")
    unknown = vocabulary.marker("unknown", "[UNK]")
    if not (start and end and unknown):
        damaged("it does not say which tokens are [CLS], [SEP] and [UNK]")
    lowers = vocabulary.value("normalizer.lowercase", bool, not known_tokenizers.has_capitals(texts))
    strips_accents = vocabulary.value("normalizer.strip_accents", bool, None)
    tokenizer = known_tokenizers.bert(
        vocabulary.ids(texts), texts[unknown[1]], lowers=lowers, strips_accents=strips_accents
    )
    processor = templates.with_separator("BertProcessing", (texts[start[1]], start[1]), (texts[end[1]], end[1]))
    return tokenizer | {"added_tokens": vocabulary.added_tokens(texts), "post_processor": processor}


def _sentencepiece(name: str, vocabulary: _Vocabulary, is_unigram: bool, data: bytes) -> Spec:
    kinds, unknown = bytearray(vocabulary.kinds), vocabulary.marker("unknown", "<unk>")
    # Conversion makes it a control token if the model's settings list it as special.
    unknown_is_special = unknown is not None and kinds[unknown[1]] == CONTROL and UNKNOWN not in kinds
    if unknown and unknown_is_special:
        kinds[unknown[1]] = UNKNOWN
    # It also writes the marks in the user's symbols as spaces.
    texts = [
        text.replace(" ", SPACE_MARK) if kind == USER_DEFINED else text
        for text, kind in zip(vocabulary.texts, kinds, strict=True)
    ]
    if "" in texts:
        damaged("a token has no text")
    content = pieces.Pieces(
        texts,
        array("f", vocabulary.each("scores", float)).tobytes(),
        bytes(kinds),
        is_unigram,
        byte_fallback=BYTE in kinds,
        rules=bytes(byte & 0xFF for byte in vocabulary.listed("precompiled_charsmap", int, [])),
        adds_space=vocabulary.value("add_space_prefix", bool, not is_unigram),
        collapses=vocabulary.value("remove_extra_whitespaces", bool, False),
    )
    spec = pieces.to_spec(name, content, data, Settings(None))
    if unknown and unknown_is_special:
        spec = spec._replace(added_tokens=(*spec.added_tokens, AddedToken(*unknown, special=True)))
    return spec._replace(template=templates.read(vocabulary.template(not is_unigram, is_unigram)))


def detect(file: ModelFile) -> bool:
    return file.head.startswith(gguf_metadata.MAGIC) and b"\0" in file.head[4:8]


def read(file: ModelFile, options: LoadOptions) -> Spec:
    metadata, data = gguf_metadata.read(file.file)
    vocabulary = _Vocabulary(metadata)
    model = vocabulary.name("model")
    known = {"gpt2": ("nfc",), "bert": ("lowercase", "strip_accents")}.get(model, ())
    for key, value in metadata.items():
        if key.startswith(f"{PREFIX}normalizer.") and key.rpartition(".")[2] not in known and value:
            unsupported(f"the key {key!r:.80} in this model")
    if model in ("llama", "t5"):
        spec = _sentencepiece(file.name, vocabulary, model == "t5", data)
    elif model in ("gpt2", "bert"):
        spec = tokenizer_json.to_spec(file.name, (_byte_level_bpe if model == "gpt2" else _wordpiece)(vocabulary), data)
    else:
        unsupported(f"{PREFIX}model = {model!r:.60}")
    bos, eos, pad = (vocabulary.marker(role) for role in ("bos", "eos", "padding"))
    return spec._replace(
        bos_token_id=bos[1] if bos else spec.bos_token_id,
        eos_token_id=eos[1] if eos else spec.eos_token_id,
        pad_token_id=pad[1] if pad else None,
    )
