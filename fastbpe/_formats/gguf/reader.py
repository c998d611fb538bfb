"""Reading the tokenizer in a GGUF file, as the tokenizer that it was converted from."""

from __future__ import annotations

import re
from array import array
from typing import Any

from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import REQUIRED, damaged, unsupported
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.gguf import gguf_metadata
from fastbpe._formats.gguf.families import FAMILIES
from fastbpe._formats.sentencepiece import conversion
from fastbpe._formats.sentencepiece.entries import BYTE, CONTROL, NORMAL, UNKNOWN, UNUSED, USER_DEFINED, Entries
from fastbpe._formats.tokenizer_json.json_models import ListedBpe
from fastbpe._formats.tokenizer_json.normalizers import BertNormalizer
from fastbpe._formats.tokenizer_json.parts import Parts, to_spec
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._spec import AddedToken, Spec
from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.models import WordPiece
from fastbpe._spec.steps import SPACE_MARK, Replace, ToBytes, UnicodeForm
from fastbpe._spec.template import FIRST_TEXT, SECOND_TEXT, Rows, Separators, Slot, Template

PREFIX = "tokenizer.ggml."
_CHAT_TEMPLATE = "tokenizer.chat_template"
_ROLES = {
    "bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "seperator": "sep_token", "padding": "pad_token",
    "cls": "cls_token", "mask": "mask_token",
}  # fmt: skip
_PHI_3_UNSTRIPPED = ("<unk>", "<s>", "<|endoftext|>")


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
        if len(values) != len(self.texts):
            damaged(f"{PREFIX}{key} does not have one value for each token")
        return values

    def strings(self, key: str) -> list[str]:
        try:
            return list(map(bytes.decode, self.listed(key, bytes)))
        except UnicodeDecodeError as error:
            damaged(f"{PREFIX}{key} has {error.object!r:.60}, which is not UTF-8")

    def marker(self, role: str, usual: str | None = None) -> Slot | None:
        token = self.value(f"{role}_token_id", int, self.texts.index(usual) if usual in self.texts else None)
        return Slot(token, text=self.texts[token]) if token is not None and 0 <= token < len(self.texts) else None

    def template(self, adds_bos: bool, adds_eos: bool, *, separates_pairs: bool = False) -> Template:
        """Returns the template. The arguments are the defaults, for the keys that the file leaves out."""
        bos = self.marker("bos", "<s>") if self.value("add_bos_token", bool, adds_bos) else None
        eos = self.marker("eos", "</s>") if self.value("add_eos_token", bool, adds_eos) else None
        if bos and eos and bos.text == "[CLS]":
            return Template((Separators(bos, eos),))
        if bos and eos and self.value("add_sep_token", bool, separates_pairs):
            return Template((Separators.of_roberta(bos, eos),))
        if eos and not bos and separates_pairs:  # as T5 does
            single = (Slot(FIRST_TEXT), eos)
            return Template((Rows(single, (*single, Slot(SECOND_TEXT), eos)),))
        return Template.around_each_text(bos, eos)

    def ids(self, texts: list[str]) -> dict[str, int]:
        """Conversion fills a vocabulary up to the model's size with unused tokens."""
        ids = {text: token for token, text in enumerate(texts) if self.kinds[token] != UNUSED}
        if len(ids) + self.kinds.count(UNUSED) < len(texts):
            damaged("it lists a token twice")
        return ids

    def added_tokens(self, texts: list[str]) -> list[AddedToken]:
        return [
            AddedToken(text, token, special=kind != USER_DEFINED)
            for token, (text, kind) in enumerate(zip(texts, self.kinds, strict=True))
            if kind in (CONTROL, UNKNOWN, USER_DEFINED)
        ]


def _byte_level_bpe(vocabulary: _Vocabulary) -> Parts:
    name = vocabulary.name("pre")
    if name not in FAMILIES:
        unsupported(f"{PREFIX}pre = {name!r:.60}, which is none of {', '.join(sorted(FAMILIES))},")
    family = FAMILIES[name]
    if vocabulary.value("add_space_prefix", bool, False):
        unsupported(f"{PREFIX}add_space_prefix in a byte-level model")
    parts = Parts(
        ListedBpe(vocabulary.ids(vocabulary.texts), vocabulary.strings("merges"), whole_pieces=family.whole_pieces),
        normalizers=(UnicodeForm("NFC"),) if vocabulary.value("normalizer.nfc", bool, family.composes) else (),
        pre_tokenizers=family.steps,
        decoders=(ToBytes("ByteLevel"),),
        template=vocabulary.template(family.adds_bos, False, separates_pairs=family.separates_pairs),
    )
    return parts.adding(vocabulary.added_tokens(vocabulary.texts))


def _wordpiece_text(text: str, kind: int) -> str:
    """Conversion takes the ## off a token that continues a word, and marks one that starts a word instead."""
    if text.startswith(SPACE_MARK):
        return text[1:]
    is_bracketed = text.startswith("[") and text.endswith("]")
    return text if kind != NORMAL or is_bracketed else f"##{text}"


def _wordpiece(vocabulary: _Vocabulary) -> Parts:
    texts = list(map(_wordpiece_text, vocabulary.texts, vocabulary.kinds))
    start = vocabulary.marker("cls") or vocabulary.marker("bos", "[CLS]")
    end = vocabulary.marker("seperator", "[SEP]")
    unknown = vocabulary.marker("unknown", "[UNK]")
    if not (start and end and unknown):
        damaged("it does not say which tokens are [CLS], [SEP] and [UNK]")
    normalizer = BertNormalizer(
        strip_accents=vocabulary.value("normalizer.strip_accents", bool, None),
        lowercase=vocabulary.value("normalizer.lowercase", bool, not known_tokenizers.has_capitals(texts)),
    )
    parts = known_tokenizers.bert(vocabulary.ids(texts), texts[unknown.id], normalizer)
    start = start._replace(text=texts[start.id])
    end = end._replace(text=texts[end.id])
    separators = Separators.of_roberta(start, end) if start.text == "<s>" else Separators(start, end)
    return parts._replace(template=Template((separators,))).adding(vocabulary.added_tokens(texts))


def _gemma(vocabulary: _Vocabulary) -> Parts:
    """Reads BPE on characters, which has a list of merges in place of scores."""
    if vocabulary.value("add_space_prefix", bool, False):
        unsupported(f"{PREFIX}add_space_prefix in a model of the kind gemma4")
    parts = Parts(
        ListedBpe(vocabulary.ids(vocabulary.texts), vocabulary.strings("merges"), byte_fallback=True),
        normalizers=(Replace(" ", SPACE_MARK),),
        decoders=(Replace(SPACE_MARK, " "), ToBytes("ByteFallback")),
        template=vocabulary.template(True, False),
    )
    return parts.adding(vocabulary.added_tokens(vocabulary.texts))


_AS_PARTS = {"gpt2": _byte_level_bpe, "bert": _wordpiece, "gemma4": _gemma}


def _require_scores(content: Entries) -> None:
    """Conversion gives every token the same score if the model's folder has no SentencePiece file."""
    scores = array("f", content.scores)
    of_merged = [scores[token] for token in content.of_kind(NORMAL) if len(content.texts[token]) > 1]
    if len(of_merged) > 1 and len(set(of_merged)) == 1:
        raise ValueError(
            f"all its tokens have the score {of_merged[0]:g}, so the order of its merges was lost when it was "
            "converted. Load the model's own tokenizer.json."
        )


def _with_stripping(spec: Spec, model_name: str) -> Spec:
    """The format has no flags for added tokens, so those that take white space are known by their model."""
    tokens = list(spec.added_tokens)
    if re.search("phi[- ]?3", model_name, re.IGNORECASE):
        changed = [token._replace(rstrip=token.text not in _PHI_3_UNSTRIPPED, normalized=False) for token in tokens]
    elif spec.template.before and spec.template.after:  # an encoder; only the mask token of BERT itself takes none
        masks = ("<mask>",) if isinstance(spec.model, WordPiece) else ("<mask>", "[MASK]")
        changed = [token._replace(lstrip=token.text in masks) for token in tokens]
    else:
        return spec
    return spec if changed == tokens else spec.with_added_tokens(changed)


def _sentencepiece(name: str, vocabulary: _Vocabulary, is_unigram: bool, data: bytes) -> Spec:
    kinds = bytearray(vocabulary.kinds)
    unknown = vocabulary.marker("unknown", "<unk>")
    if unknown and kinds.count(UNKNOWN) > (kinds[unknown.id] == UNKNOWN):
        # Conversion fills some vocabularies, such as Phi-3's, with tokens of this type.
        kinds = kinds.replace(bytes([UNKNOWN]), bytes([UNUSED]))
        kinds[unknown.id] = vocabulary.kinds[unknown.id]
    # Conversion makes it a control token if the model's settings list it as special.
    unknown_is_special = unknown is not None and kinds[unknown.id] == CONTROL and UNKNOWN not in kinds
    if unknown and unknown_is_special:
        kinds[unknown.id] = UNKNOWN
    # It also writes the marks in the user's symbols as spaces.
    texts = [
        text.replace(" ", SPACE_MARK) if kind == USER_DEFINED else text
        for text, kind in zip(vocabulary.texts, kinds, strict=True)
    ]
    if "" in texts:
        damaged("a token has no text")
    content = Entries(
        data,
        texts,
        array("f", vocabulary.each("scores", float)).tobytes(),
        bytes(kinds),
        is_unigram,
        byte_fallback=BYTE in kinds,
        rules=bytes(byte & 0xFF for byte in vocabulary.listed("precompiled_charsmap", int, [])),
        adds_space=vocabulary.value("add_space_prefix", bool, not is_unigram),
        collapses=vocabulary.value("remove_extra_whitespaces", bool, False),
    )
    _require_scores(content)
    spec = conversion.to_spec(name, content)
    if unknown and unknown_is_special:
        spec = spec._replace(added_tokens=(*spec.added_tokens, AddedToken(unknown.text, unknown.id, special=True)))
    return spec._replace(template=vocabulary.template(not is_unigram, is_unigram, separates_pairs=is_unigram))


def _chat_settings(metadata: dict[str, Any], vocabulary: _Vocabulary) -> ChatSettings:
    templates = {}
    for key, text in metadata.items():
        if key == _CHAT_TEMPLATE or key.startswith(f"{_CHAT_TEMPLATE}."):
            name = key.removeprefix(_CHAT_TEMPLATE).removeprefix(".") or "default"
            try:
                templates[name] = bytes.decode(text)
            except (TypeError, UnicodeDecodeError):
                return ChatSettings(problem=f"{key!r:.80} is not UTF-8 text")
    stated = {role: metadata.get(f"{PREFIX}{role}_token_id") for role in (*_ROLES, "eot", "eom")}
    ids = {role: token for role, token in stated.items() if type(token) is int and 0 <= token < len(vocabulary.texts)}
    named = tuple((name, vocabulary.texts[ids[role]]) for role, name in _ROLES.items() if role in ids)
    stops = tuple(ids[role] for role in ("eot", "eom") if role in ids)
    return ChatSettings(tuple(templates.items()), named if templates else None, stops)


def detect(file: ModelFile) -> bool:
    return file.head.startswith(gguf_metadata.MAGIC) and b"\0" in file.head[4:8]


def read(file: ModelFile) -> Spec:
    metadata, data = gguf_metadata.read(file.file)
    vocabulary = _Vocabulary(metadata)
    model = vocabulary.name("model")
    known = {"gpt2": ("nfc",), "bert": ("lowercase", "strip_accents")}.get(model, ())
    for key, value in metadata.items():
        if key.startswith(f"{PREFIX}normalizer.") and key.rpartition(".")[2] not in known and value:
            unsupported(f"the key {key!r:.80} in this model")
    if model in ("llama", "t5"):
        spec = _sentencepiece(file.name, vocabulary, model == "t5", data)
    elif model in _AS_PARTS:
        spec = to_spec(file.name, _AS_PARTS[model](vocabulary)._replace(data=data))
    else:
        unsupported(f"{PREFIX}model = {model!r:.60}")
    spec = _with_stripping(spec, str(metadata.get("general.name")))
    bos, eos, pad = (vocabulary.marker(role) for role in ("bos", "eos", "padding"))
    return spec._replace(
        bos_token_id=bos.id if bos else spec.bos_token_id,
        eos_token_id=eos.id if eos else spec.eos_token_id,
        pad_token_id=pad.id if pad else None,
        chat=_chat_settings(metadata, vocabulary),
    )
