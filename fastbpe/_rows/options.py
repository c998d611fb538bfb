"""The options of `model_inputs`, and the checks that they can apply."""

from __future__ import annotations

import dataclasses
import operator
import sys
from typing import TYPE_CHECKING, Literal

import numpy as np

from fastbpe._util.arguments import check_choice, positive

if TYPE_CHECKING:
    import numpy.typing as npt

    from fastbpe._spec import Side

Truncation = bool | Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
Padding = bool | Literal["longest", "max_length", "do_not_pad"]
STRATEGIES = ("longest_first", "only_first", "only_second")  # as in windows.pxi
_UNLIMITED = sys.maxsize // 2


def _whole_number(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    return operator.index(value)


@dataclasses.dataclass(frozen=True)
class Options:
    max_length: int | None
    truncation: Truncation
    padding: Padding
    pad_to_multiple_of: int | None
    pad_id: int | None
    padding_side: Side
    truncation_side: Side
    stride: int
    dtype: npt.DTypeLike
    overflows: bool
    extra_results: tuple[str, ...]  # the keys that are wanted besides the ids and the mask

    @property
    def truncates(self) -> bool:
        return self.max_length is not None and self.truncation not in (False, "do_not_truncate")

    @property
    def pads(self) -> bool:
        return self.padding not in (False, "do_not_pad")

    @property
    def strategy(self) -> int:
        return STRATEGIES.index(self.truncation) if self.truncation in STRATEGIES else 0

    @property
    def item_size(self) -> int:
        return np.dtype(self.dtype).itemsize

    def room(self, template_size: int) -> int:
        """Returns the most ids that the texts of a row may have together."""
        if self.max_length is None or not self.truncates:
            return _UNLIMITED
        return min(operator.index(self.max_length) - template_size, _UNLIMITED)

    def check(self, template_size: int, has_pairs: bool, max_id: int) -> None:
        check_choice("truncation", self.truncation, (*STRATEGIES, "do_not_truncate", True, False))
        check_choice("padding", self.padding, ("longest", "max_length", "do_not_pad", True, False))
        check_choice("padding_side", self.padding_side, ("left", "right"))
        check_choice("truncation_side", self.truncation_side, ("left", "right"))
        if self.truncation == "only_second" and not has_pairs:
            raise ValueError('truncation="only_second" shortens the second text of a row. Give `pairs`.')
        self._check_length(template_size)
        self._check_stride(template_size)
        self._check_padding(max_id)

    def _check_length(self, template_size: int) -> None:
        if self.max_length is None:
            needing = {
                f"truncation={self.truncation!r}": self.truncation in (True, "only_first", "only_second"),
                'padding="max_length"': self.padding == "max_length",
                "return_overflowing_tokens": self.overflows,
            }
            for option, is_set in needing.items():
                if is_set:
                    raise ValueError(f"{option} needs a max_length, such as max_length=enc.model_max_length.")
        elif _whole_number("max_length", self.max_length) < template_size:
            raise ValueError(
                f"max_length must be at least {template_size}, which the model's template takes, not {self.max_length}."
            )
        elif not self.truncates and self.overflows:
            raise ValueError("return_overflowing_tokens needs truncation. Leave `truncation` out.")
        elif not self.truncates and self.padding != "max_length":
            raise ValueError('With no truncation, max_length applies only to padding="max_length". Leave it out.')

    def _check_stride(self, template_size: int) -> None:
        stride = _whole_number("stride", self.stride)
        if stride < 0:
            raise ValueError(f"stride must be 0 or more, not {stride}.")
        if stride and not self.overflows:
            raise ValueError("stride is the overlap between rows, so it needs return_overflowing_tokens=True.")
        room = self.room(template_size)
        if self.overflows and not room:
            raise ValueError("The template fills a whole row, which leaves no room for text. Give a larger max_length.")
        if self.overflows and stride >= room:
            raise ValueError(
                f"A row has room for {room} ids besides the template, so a stride of {stride} leaves none for new "
                "text. Give a smaller stride, or a larger max_length."
            )

    def _check_padding(self, max_id: int) -> None:
        if self.pad_to_multiple_of is not None:
            positive("pad_to_multiple_of", self.pad_to_multiple_of)
            if not self.pads:
                raise ValueError("pad_to_multiple_of needs padding. Leave `padding` out.")
        dtype = np.dtype(self.dtype)
        if dtype not in (np.dtype(np.int32), np.dtype(np.int64)):
            raise ValueError(f"dtype must be int64 or int32, not {dtype}.")
        limits = np.iinfo(dtype.name)
        if max_id > limits.max:
            raise ValueError(f"{dtype} cannot hold this encoding's ids, which go up to {max_id}. Use int64.")
        if self.pad_id is not None and not limits.min <= _whole_number("pad_id", self.pad_id) <= limits.max:
            raise ValueError(f"pad_id is {self.pad_id}, which {dtype} cannot hold. Give the id of a token.")
