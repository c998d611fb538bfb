"""A prompt and a completion that are two texts. They take no template, and get the model's BOS and EOS."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._encoding.controls import Controls
from fastbpe._spec import Spec
from fastbpe._util import lazy
from fastbpe._util.arrays import as_array
from fastbpe.chat.masks import TrainOn
from fastbpe.chat.records import Completion

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
else:
    np = lazy.Module("numpy")


def encode(
    record: Completion, spec: Spec, controls: Controls, train_on: TrainOn, sanitize: bool
) -> tuple[npt.NDArray[np.uint32], npt.NDArray[np.bool_]]:
    if spec.eos_token_id is None:
        raise ValueError(f"{spec.name} has no EOS token to end a completion with. Set enc.eos_token_id.")
    eos = next((token.text for token in spec.added_tokens if token.id == spec.eos_token_id), "")
    text = record.prompt + record.completion.removesuffix(eos)  # data that was prepared by hand may have it
    ids, spans = controls.encode_with_spans(text, bytes(len(text)) if sanitize else None)
    mask = as_array(_core.mask_of_spans(spans, [(len(record.prompt), len(text))]), bool)
    before = spec.template.before
    ids = np.concatenate([np.array(before, np.uint32), ids, np.array([spec.eos_token_id], np.uint32)])
    mask = np.concatenate([np.zeros(len(before), bool), mask, [True]])
    return ids, np.ones(len(ids), bool) if train_on == "all" else mask
