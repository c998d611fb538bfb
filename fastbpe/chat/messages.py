"""The roles of messages. `engine/chat/messages.pxi` prepares messages for a template."""

from __future__ import annotations

from typing import Any

from fastbpe._core import ASSISTANT_ROLES as ASSISTANT_ROLES
from fastbpe._core import TOOL_ROLES as TOOL_ROLES

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
# A template may build a control token from one of these words, as in `<|{{ role }}|>`.
USUAL_WORDS = frozenset(("user", *ASSISTANT_ROLES, *SYSTEM_ROLES, *TOOL_ROLES, "text", "image", "audio", "video"))
