"""Reading Mistral's tekken.json: ranks, whose ids come after a block of special tokens."""

from __future__ import annotations

import base64
from typing import Any

from fastbpe._formats.common.fields import check_keys, damaged, field, unsupported
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._spec import Spec, reserved_tokens
from fastbpe._spec.models import Bpe, DeferredTokens, PackedTokens
from fastbpe._spec.steps import Decoding
from fastbpe._spec.template import Slot, Template

MAX_SPECIAL_TOKENS = 100_000
_OLD_VERSIONS = ("v1", "v2", "v3", "v7")
_VERSIONS = (*_OLD_VERSIONS, "v11", "v13", "v15")
# The last four describe images, audio and requests, and have no effect on text.
_KEYS = (
    "config", "vocab", "special_tokens", "version", "type", "multimodal", "image", "audio", "model_settings_builder",
)  # fmt: skip
_CONFIG_KEYS = ("pattern", "num_vocab_tokens", "default_vocab_size", "default_num_special_tokens", "version")
_TOKEN_KEYS = frozenset(("rank", "token_bytes", "token_str", "is_control"))
# For the files that do not list theirs.
_FIRST_SPECIAL_TOKENS = [
    "<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]",
    "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]",
]  # fmt: skip


def _in_order(entries: list[Any], name: str) -> list[str]:
    for rank, entry in enumerate(entries):
        if field(entry, "rank", int) != rank:
            damaged(f"it has the rank {entry['rank']} where {rank} is expected")
        if not _TOKEN_KEYS.issuperset(entry):
            check_keys(entry, _TOKEN_KEYS, f"the token of rank {rank}")
    return [field(entry, name, str) for entry in entries]


def _special_tokens(content: dict[str, Any], count: int) -> dict[str, int]:
    listed = field(content, "special_tokens", list, None)
    if listed is None and content["config"].get("version") not in _OLD_VERSIONS:
        damaged('"special_tokens" is missing')
    names = _FIRST_SPECIAL_TOKENS if listed is None else _in_order(listed, "token_str")
    if not len(names) <= count <= MAX_SPECIAL_TOKENS:
        damaged(f"it has {len(names)} special tokens, and room for {count}")
    tokens = {name: token for token, name in enumerate([*names, *map("<SPECIAL_{}>".format, range(len(names), count))])}
    if len(tokens) < count:
        damaged("a special token is listed twice")
    return tokens


def detect(file: ModelFile) -> bool:
    return isinstance(file.json.get("config"), dict)


def read(file: ModelFile) -> Spec:
    content = file.json
    config = field(content, "config", dict)
    version = config.get("version")
    if version not in (None, *_VERSIONS):
        unsupported(f"version {version!r:.40} of tekken.json")
    check_keys(content, _KEYS, "tekken.json")
    check_keys(config, _CONFIG_KEYS, "its config")
    vocab = field(content, "vocab", list)
    specials = _special_tokens(content, field(config, "default_num_special_tokens", int))
    size = field(config, "default_vocab_size", int) - len(specials)
    if not 0 < size <= len(vocab):
        damaged(f"it should have {size:,} tokens, and has {len(vocab):,}")

    def convert() -> PackedTokens:
        encoded_tokens = _in_order(vocab[:size], "token_bytes")
        try:
            tokens = [base64.b64decode(encoded, validate=True) for encoded in encoded_tokens]
        except ValueError as error:
            damaged(f"a token is not base64 ({error})")
        if len(set(tokens)) < size:
            damaged("a token is listed twice")
        return PackedTokens.from_ranks({token: rank for rank, token in enumerate(tokens, len(specials))})

    bos = specials.get("<s>")
    return Spec(
        file.name,
        field(config, "pattern", str),
        Bpe(DeferredTokens([file.data], convert)),
        reserved_tokens(specials),
        decoding=Decoding(skips_end_characters=True),
        template=Template.around_each_text(None if bos is None else Slot(bos, text="<s>"), None),
        bos_token_id=bos,
        eos_token_id=specials.get("</s>"),
    )
