# Messages as a template gets them: normalized as in transformers, with each text marked by where it came from.

cdef enum:
    # The levels of trust
    UNTRUSTED = 0
    BY_MODEL = 1  # the text of an assistant's message
    TRUSTED = 2

TRUST_LEVELS = (UNTRUSTED, BY_MODEL, TRUSTED)

cdef tuple assistant_roles = ("assistant", "model")
cdef tuple tool_roles = ("tool", "ipython", "function", "observation")
cdef tuple reasoning_keys = ("reasoning_content", "thinking", "reasoning")  # in order of preference
ASSISTANT_ROLES = assistant_roles
TOOL_ROLES = tool_roles
REASONING_KEYS = reasoning_keys


def normalized_messages(list messages not None):
    """Returns copies with no None, and with reasoning under each name that templates read."""
    cdef list copies = []
    cdef dict copy
    if not messages:
        raise ValueError("The conversation is empty. Give at least one message.")
    for message in messages:
        if type(message) is not dict:
            advice = " For several conversations, use encode_batch." if isinstance(message, (list, tuple)) else ""
            raise TypeError(
                f"Message {len(copies)} must be a dict with a role and content, not {repr(message)[:60]}.{advice}"
            )
        copy = (<dict>message).copy()
        for key, value in (<dict>message).items():
            if value is None:
                del copy[key]
        for key in reasoning_keys:
            if key in copy:
                copy = {"thinking": copy[key], **copy, "reasoning_content": copy[key]}
                break
        copies.append(copy)
    return copies


@cython.final
cdef class Conversation:
    """Takes normalized messages, and changes them. `words` are the values of `role` and `type` that are trusted."""

    cdef readonly list messages
    cdef readonly list roles
    cdef readonly list sources  # each text, as (its message's position, "content", "reasoning" or "tool call", itself)
    cdef readonly dict other_owners  # as in Operations
    cdef readonly set assistants  # their positions
    cdef readonly set tools
    cdef readonly bint has_weights
    cdef frozenset words

    def __cinit__(self, list messages not None, frozenset words not None):
        self.messages = messages
        self.words = words
        self.roles = []
        self.sources = []
        self.other_owners = {}
        self.assistants = set()
        self.tools = set()
        for number, message in enumerate(messages):
            self.trace_message(number, <dict?>message)

    cdef new_source(self, number, str kind, str text):
        self.sources.append((number, kind, text))
        # A template may repeat a call's name in its result, so the name belongs to the turn that writes it.
        return traced(text, len(self.sources) - 1, NO_OWNER if kind == "tool call" else number)

    cdef word(self, str word, int32_t owner):
        return traced(word, FROM_TEMPLATE if word in self.words else FROM_CALLER, owner)

    cdef int trace_message(self, number, dict message) except -1:
        role = message.get("role")
        content = message.get("content")
        self.roles.append(role)
        if type(role) is str:
            message["role"] = self.word(role, number)
            if role in assistant_roles:
                self.assistants.add(number)
            elif role in tool_roles:
                self.tools.add(number)
        if type(content) is str:
            message["content"] = self.new_source(number, "content", content)
        elif type(content) is list or type(content) is tuple:
            message["content"] = type(content)([self.trace_part(number, part) for part in content])
        elif type(content) is dict:
            message["content"] = self.trace_data(number, content)
        if len(message) > (role is not None) + (content is not None):
            self.trace_other_keys(number, message)
        return 0

    cdef int trace_other_keys(self, number, dict message) except -1:
        self.has_weights |= "weight" in message
        for key in reasoning_keys:
            if type(message.get(key)) is str:
                message[key] = self.new_source(number, "reasoning", message[key])
        calls = message.get("tool_calls")
        if type(calls) is list or type(calls) is tuple:
            message["tool_calls"] = type(calls)([self.trace_call(number, call) for call in calls])
        if "function_call" in message:
            message["function_call"] = self.trace_call(number, message["function_call"])
        # Some formats keep the results of calls in the assistant's own message. They are not the assistant's text.
        if type(message.get("tool_responses")) is list:
            for response in message["tool_responses"]:
                self.other_owners[id(response)] = len(self.messages)
        return 0

    cdef trace_part(self, number, part):
        if type(part) is str:
            return self.new_source(number, "content", part)
        if type(part) is not dict:
            return part
        cdef dict copy = (<dict>part).copy()
        kind = copy.get("type")
        if kind is None and "text" not in copy and number in self.tools:
            return self.trace_data(number, part)
        if type(kind) is str:
            copy["type"] = self.word(kind, NO_OWNER)
        if type(copy.get("text")) is str:
            copy["text"] = self.new_source(number, "reasoning" if kind in reasoning_keys else "content", copy["text"])
        for key in reasoning_keys:
            if type(copy.get(key)) is str:
                copy[key] = self.new_source(number, "reasoning", copy[key])
        return copy

    cdef trace_data(self, number, data):
        """All the texts in a structured result are one source, since a template may show only some of them."""
        cdef list texts = []
        copy = self.trace_values(data, number, texts)
        self.sources.append((number, "content", "".join(texts)))
        return copy

    cdef trace_values(self, value, number, list texts):
        if type(value) is str:
            texts.append(value)
            return traced(value, len(self.sources), number)
        if type(value) is dict:
            return {key: self.trace_values(item, number, texts) for key, item in (<dict>value).items()}
        if type(value) is list or type(value) is tuple:
            return type(value)([self.trace_values(item, number, texts) for item in value])
        return value

    cdef trace_call(self, number, call):
        """A call is followed by its name."""
        if type(call) is not dict:
            return call
        if type(call.get("function")) is dict:
            return {**call, "function": self.trace_call(number, call["function"])}
        if type(call.get("name")) is str:
            return {**call, "name": self.new_source(number, "tool call", call["name"])}
        return call

    cdef uint8_t trust_of(self, int32_t source) except 255:
        if not 0 <= source < len(self.sources):
            return TRUSTED if source == FROM_TEMPLATE else UNTRUSTED
        number, kind, _ = <tuple?>self.sources[source]
        return BY_MODEL if number in self.assistants and kind != "tool call" else UNTRUSTED

    def levels(self, TracedStr text not None, bint trusting_unknown=False):
        """Returns the trust of each character of the rendered text."""
        cdef Stretch only
        cdef size_t i, count, start = 0
        cdef uint8_t level
        cdef const Stretch* parts = stretches_of(text, &only, &count)
        cdef bytes levels = PyBytes_FromStringAndSize(NULL, PyUnicode_GET_LENGTH(text))
        for i in range(count):
            level = self.trust_of(parts[i].origin.source)
            if trusting_unknown and parts[i].origin.source == FROM_EITHER:
                level = TRUSTED
            memset(PyBytes_AS_STRING(levels) + start, level, parts[i].end - start)
            start = parts[i].end
        return levels

    def written_lengths(self, TracedStr text not None):
        """Returns how many characters of each source the rendered text has, or None if only white space is lost."""
        cdef Stretch only
        cdef size_t i, count, start = 0
        cdef const Stretch* parts = stretches_of(text, &only, &count)
        cdef list lengths = [0] * len(self.sources)
        cdef int32_t source
        for i in range(count):
            source = parts[i].origin.source
            # A call's name in the turn of its result does not show the call.
            if 0 <= source < len(lengths) and (
                parts[i].origin.owner == self.sources[source][0] or parts[i].origin.owner not in self.tools
            ):
                lengths[source] += parts[i].end - start
            start = parts[i].end
        for i in range(len(lengths)):
            whole = self.sources[i][2]
            if lengths[i] < len(whole) and lengths[i] < len(whole.strip()):
                return lengths
        return None
