"""The string forms of tokens: how tokenizer.json writes them, such as "##ble" or "Ġcat"."""

from fastbpe._spec import Spec, byte_level
from fastbpe._spec.models import DECODE_ONLY, FALLBACK, ORDINARY, Bpe, MergeList
from fastbpe._spec.steps import SPACE_MARK, MarkSpaces


class Speller:
    """Gives the string forms of plain BPE, whose Spec has only each token's bytes."""

    def __init__(self, spec: Spec, merge_list: MergeList | None) -> None:
        self._by_character = merge_list is not None and merge_list.by_character
        self._uses = None if merge_list is None else merge_list.uses
        self._space = SPACE_MARK if spec.normalization.find(MarkSpaces) else " "

    def spell(self, text: bytes, use: int = ORDINARY) -> str:
        if use == FALLBACK:
            return f"<0x{text[0]:02X}>"
        if use == DECODE_ONLY:
            return text.decode()
        if not self._by_character:
            return byte_level.to_text(text)
        return text.decode().replace(" ", self._space)

    def spell_all(self, tokens: dict[int, bytes]) -> dict[int, str]:
        uses = self._uses or [ORDINARY] * len(tokens)
        return {token: self.spell(text, use) for (token, text), use in zip(tokens.items(), uses, strict=True)}


def string_forms(spec: Spec) -> dict[int, str]:
    """Returns the string form of every id, with the added tokens."""
    tokens = spec.model.tokens.packed()
    if isinstance(spec.model, Bpe):
        forms = Speller(spec, tokens.merge_list).spell_all(tokens.by_id())
        # Plain BPE keeps only the text of SentencePiece's unknown token. This is its usual text, and its usual name.
        forms |= {token: "<unk>" for token, form in forms.items() if form == " \u2047 "}
    else:
        forms = {token: text.decode() for token, text in tokens.by_id().items()}
    return forms | {token.id: token.text for token in reversed(spec.added_tokens)}
