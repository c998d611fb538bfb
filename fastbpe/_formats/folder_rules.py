"""How a folder's settings change a tokenizer.json's steps, and add tokens to a file of ranks."""

from __future__ import annotations

from fastbpe import _core
from fastbpe._formats import added_tokens, byte_level, limits, vocab_merges
from fastbpe._formats.fields import field, unsupported
from fastbpe._formats.settings import MODEL, Settings, text_of
from fastbpe._spec import AddedToken, Spec, patterns

_MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")
_MAX_RESERVED_TOKENS = 100_000


def may_be_mistral(settings: Settings) -> bool:
    """Whether a tekken.json in the folder is the model's own tokenizer."""
    return str(field(settings[MODEL], "model_type", str, "mistral")).startswith(_MISTRAL_TYPES)


def with_step_options(spec: Spec, settings: Settings) -> Spec:
    """For a tokenizer.json. Its steps stand, except where a setting that the model's class applies contradicts them."""
    if settings.option("fix_mistral_regex", bool) and may_be_mistral(settings) and spec.pattern != patterns.TEKKEN:
        unsupported("the setting fix_mistral_regex, with no tekken.json beside the file,")
    kind, wanted = settings.model_kind() or "", settings.option("add_prefix_space", bool)
    shape = spec.shape
    if wanted is None or wanted == (shape.prepend or shape.prefix != "never"):
        return spec
    if kind == "llama" and shape.space_mark != "none":
        scheme = "never" if not wanted else "always" if settings.option("legacy", bool) else "first"
        shape = shape._replace(prepend=False, prefix=scheme)  # type: ignore[arg-type]
        return spec._replace(shape=shape, decoding=spec.decoding._replace(strips_space=wanted))
    family = vocab_merges.FAMILIES.get("gpt2" if kind in ("gptneox", "gpt_neox") else kind)
    if family and shape.space_mark == "none":
        return vocab_merges.with_prefix_space(spec, wanted, family)
    return spec


def _finder(vocabulary: _core.Vocabulary) -> added_tokens.IdOf:
    """transformers writes a rank file's tokens as GPT-2's are written."""

    def id_of(text: str) -> int | None:
        try:
            return vocabulary.find(byte_level.to_bytes(text))
        except KeyError:
            return None

    return id_of


def with_rank_file_tokens(spec: Spec, vocabulary: _core.Vocabulary, settings: Settings) -> Spec:
    """A listed token keeps the id that is stated for it, and the ids in between are reserved, as Kimi's are."""
    size = vocabulary.max_id + 1
    stated = {token: text_of(entry) for token, entry in settings.listed_tokens().items() if token >= size}
    texts = set(stated.values())
    own = [token for token in added_tokens.tokens_of(spec) if stated.get(token.id, token.text) == token.text]
    own = [token for token in own if token.id in stated or token.text not in texts]
    taken, end = {token.id for token in own}, max(stated, default=0) + 1
    if end - size > len(stated) + _MAX_RESERVED_TOKENS:
        raise limits.OverLimit(f"its settings leave over {_MAX_RESERVED_TOKENS:,} ids unused, which is the limit.")
    if len(texts) < len(stated):
        unsupported("a token that added_tokens_decoder lists under two ids")
    id_of = _finder(vocabulary)
    for token, text in stated.items():
        if (rank := id_of(text)) is not None:
            unsupported(f"the added token {text!r:.60}, which has the id {token} in the settings and the rank {rank},")
    free = (token for token in range(size, end) if token not in taken)
    own += [AddedToken(stated.get(token) or f"<|reserved_token_{token}|>", token, True) for token in free]
    # Unlike in other formats, these get their ids before the tokens that have a role.
    present = {token.text for token in own}
    extra = [text for text in map(text_of, settings.extra_tokens(older_name=False)) if text not in present]
    tokens = added_tokens.add_tokens(own, [{"content": text, "special": True} for text in extra], id_of, size)
    return added_tokens.with_tokens(spec, settings.add_tokens(tokens, id_of, size))


def with_tekken_tokens(spec: Spec, vocabulary: _core.Vocabulary, settings: Settings) -> Spec:
    """As in mistral-common, the file's own special tokens stay as they are, whatever the settings call them."""
    listed = {token: entry for token, entry in settings.listed_tokens().items() if token >= len(spec.special_tokens)}
    own = added_tokens.tokens_of(spec)
    return added_tokens.with_tokens(
        spec, settings.add_tokens(own, _finder(vocabulary), vocabulary.max_id + 1, listed=listed)
    )
