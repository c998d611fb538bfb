"""The types of arguments that many calls share. Only type checkers import this."""

from collections.abc import Collection, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

Allowed: TypeAlias = Literal["all"] | AbstractSet[str]
Disallowed: TypeAlias = Literal["all"] | Collection[str]
Ids: TypeAlias = Sequence[int] | npt.NDArray[np.integer[Any]]
