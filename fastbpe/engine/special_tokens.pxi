# Finding special tokens in text, and what each call does with them.

cdef enum:
    AS_TEXT = 0
    ALLOW = 1
    REFUSE = 2
    MAX_SPECIAL_BYTES = 1024  # a search costs up to this many steps for each byte of text
    MAX_POLICIES = 64


cdef struct TrieNode:
    uint32_t child  # 0 for none, as is sibling
    uint32_t sibling
    int32_t token  # the index of the special token that ends here, or -1
    uint8_t byte


cdef struct SpecialTable:
    TrieNode* nodes
    uint32_t roots[256]  # by first byte
    int only_first_byte  # or -1 if they start with several
    uint8_t neighbours[1 << 13]  # a bit set: the low bytes of two adjacent characters
    const uint32_t* ids  # by index
    # For decoding: the distinct ids in order, and where each one's text starts.
    size_t distinct
    const uint32_t* sorted_ids
    const uint32_t* offsets
    const uint8_t* text


cdef struct Match:
    size_t start
    size_t end
    int32_t token


cdef inline int32_t longest_at(
    const SpecialTable* table, const uint8_t* actions, const uint8_t* text, size_t at, size_t end, size_t* found_end
) noexcept nogil:
    """A refused token that starts at `at`, or else the longest allowed one, or -1."""
    cdef const TrieNode* nodes = table.nodes
    cdef uint32_t node = table.roots[text[at]]
    cdef int32_t found = -1
    while node:
        at += 1
        if nodes[node].token >= 0 and actions[nodes[node].token] != AS_TEXT:
            found = nodes[node].token
            found_end[0] = at
            if actions[found] == REFUSE:
                break
        node = nodes[node].child if at < end else 0
        while node and nodes[node].byte != text[at]:
            node = nodes[node].sibling
    return found


cdef inline size_t next_possible(const SpecialTable* table, const uint8_t* text, size_t at, size_t end) noexcept nogil:
    cdef const uint8_t* found
    if table.only_first_byte >= 0:
        found = <const uint8_t*>memchr(text + at, table.only_first_byte, end - at)
        return found - text if found else end
    while at < end and not table.roots[text[at]]:
        at += 1
    return at


cdef Match find_special(
    const SpecialTable* table, const uint8_t* actions, const uint8_t* text, size_t at, size_t end, Watch* watch
) noexcept nogil:
    """The first token that is allowed or refused. With none, or if stopped, token is -1 and start is `end`."""
    cdef Match match = Match(end, end, -1)
    cdef size_t inner_end, tries = 0
    cdef int32_t inner
    at = next_possible(table, text, at, end)
    while at < end:
        match.token = longest_at(table, actions, text, at, end, &match.end)
        if match.token >= 0:
            match.start = at
            # As in tiktoken, a refused token counts even if it starts inside an allowed one.
            while actions[match.token] == ALLOW and at + 1 < match.end:
                at += 1
                inner = longest_at(table, actions, text, at, end, &inner_end)
                if inner >= 0 and actions[inner] == REFUSE:
                    match.token = inner
            break
        tries += 1
        if tries % 4096 == 0 and should_stop(watch):
            break
        at = next_possible(table, text, at + 1, end)
    return match


@cython.binding(True)  # public, so it has a signature
def raise_disallowed_special_token(token, where=""):
    # Callers match on the first sentence, so it is tiktoken's.
    raise ValueError(
        f"Encountered text corresponding to disallowed special token {token!r}{where}.\n"
        f"To encode it as the special token, pass allowed_special={{{token!r}}}.\n"
        "To encode it as plain text, pass disallowed_special=(), or a set that leaves it out."
    )


@cython.final
@cython.internal
cdef class Policy:
    """What one call does with each special token."""

    cdef bytes actions  # by index; None if all are plain text
    cdef dict foreign  # refused strings that are no special token of this encoding, by how they start

    cdef inline int refuse_foreign(self, text) except -1:
        if self.foreign:
            for start, names in self.foreign.items():
                for name in names if start in text else ():
                    if name in text:
                        raise_disallowed_special_token(name)
        return 0


cdef frozenset NO_SPECIALS = frozenset()
cdef str ALL = "all"


@cython.final
@cython.internal
cdef class SpecialTokens:
    cdef SpecialTable table
    cdef tuple names
    cdef tuple arrays  # keeps the table's memory alive
    cdef dict policies
    cdef size_t longest  # in bytes
    cdef Policy plain, strict

    def __cinit__(self, dict tokens not None):
        self.names = tuple(tokens)
        self.policies = {}
        cdef list encoded = [checked_special(name, token) for name, token in tokens.items()]
        # Where two names share an id, decoding gives the first.
        cdef dict texts = dict(zip(reversed(tokens.values()), reversed(encoded)))
        cdef list ids = sorted(texts), offsets = [0]
        for token in ids:
            offsets.append(offsets[len(offsets) - 1] + len(texts[token]))
        self.arrays = (
            self.build_trie(encoded),
            uint32_block(list(tokens.values())),
            uint32_block(ids),
            uint32_block(offsets),
            padded_copy(b"".join([texts[token] for token in ids])),
        )
        self.table.ids = <uint32_t*>(<Block>self.arrays[1]).buffer.data
        self.table.sorted_ids = <uint32_t*>(<Block>self.arrays[2]).buffer.data
        self.table.offsets = <uint32_t*>(<Block>self.arrays[3]).buffer.data
        self.table.text = (<Block>self.arrays[4]).buffer.data
        self.table.distinct = len(ids)
        self.longest = max(map(len, encoded), default=0)
        self.plain = self.make_policy(NO_SPECIALS, NO_SPECIALS)
        self.strict = self.make_policy(NO_SPECIALS, ALL)

    cdef Block build_trie(self, list encoded):
        cdef Block block = new_block(sizeof(TrieNode) * (1 + sum(map(len, encoded))))
        cdef TrieNode* nodes = <TrieNode*>block.buffer.data
        cdef uint32_t used = 1, node = 0
        cdef uint32_t* link
        cdef uint8_t byte
        cdef bytes text
        cdef str name
        cdef Py_ssize_t index, at
        for index in range(len(encoded)):
            text = encoded[index]
            name = text.decode()
            link = &self.table.roots[<uint8_t>text[0]]
            for byte in text:
                while link[0] and nodes[link[0]].byte != byte:
                    link = &nodes[link[0]].sibling
                if not link[0]:
                    nodes[used] = TrieNode(0, 0, -1, byte)
                    link[0] = used
                    used += 1
                node = link[0]
                link = &nodes[node].child
            nodes[node].token = index
            for at in range(1, len(name)):
                set_bit(self.table.neighbours, neighbour_index(ord(name[at - 1]), ord(name[at])))
        first_bytes = {text[0] for text in encoded}
        self.table.only_first_byte = first_bytes.pop() if len(first_bytes) == 1 else -1
        self.table.nodes = nodes
        return block

    cdef inline Policy policy(self, allowed, disallowed):
        """For tiktoken's two arguments, with its meanings."""
        if disallowed is ALL and (allowed is NO_SPECIALS or (type(allowed) is set and not allowed)):
            return self.strict
        return self.other_policy(allowed, disallowed)

    cdef inline Policy lenient(self, allowed):
        """For the calls that never refuse a special token."""
        return self.plain if allowed is NO_SPECIALS else self.other_policy(allowed, NO_SPECIALS)

    cdef Policy other_policy(self, allowed, disallowed):
        if isinstance(allowed, (set, frozenset, Set)):
            allowed = frozenset(allowed)
        elif not isinstance(allowed, str) or allowed != ALL:
            raise TypeError(f'allowed_special must be "all" or a set of str, not {allowed!r}.')
        if not isinstance(disallowed, str) or disallowed != ALL:
            disallowed = frozenset(disallowed or ())
        policy = self.policies.get((allowed, disallowed))
        if policy is None:
            if len(self.policies) >= MAX_POLICIES:
                self.policies.clear()
            policy = self.policies[allowed, disallowed] = self.make_policy(allowed, disallowed)
        return policy

    cdef Policy make_policy(self, allowed, disallowed):
        cdef frozenset known = frozenset(self.names)
        if allowed == ALL:
            allowed = known
        if disallowed == ALL:
            disallowed = known - allowed
        for name in allowed | disallowed:
            if not isinstance(name, str):
                raise TypeError(f"Special tokens are named by their text, as str, not by {name!r}.")
        cdef bytes actions = bytes(
            [REFUSE if name in disallowed else ALLOW if name in allowed else AS_TEXT for name in self.names]
        )
        cdef Policy policy = Policy.__new__(Policy)
        policy.actions = actions if any(actions) else None
        policy.foreign = {}
        for name in sorted(disallowed - known):
            policy.foreign.setdefault(name[:2], []).append(name)
        return policy


cdef inline size_t neighbour_index(uint32_t left, uint32_t right) noexcept nogil:
    return (left & 0xFF) << 8 | right & 0xFF


cdef bytes checked_special(name, token):
    if not isinstance(name, str):
        raise TypeError(f"special_tokens must map str to int, but has the key {name!r}.")
    cdef bytes text = str.encode(name)
    if not 0 < len(text) <= MAX_SPECIAL_BYTES:
        raise ValueError(f"The special token with id {token} must have from 1 to {MAX_SPECIAL_BYTES} bytes.")
    if not 0 <= PyNumber_Index(token) <= NO_ID:
        raise OverflowError(f"The id of {name!r} is {token}. Ids go from 0 to 2**32 - 1.")
    return text


cdef Block uint32_block(list values):
    cdef Block block = new_block(sizeof(uint32_t) * len(values))
    cdef Py_ssize_t i
    for i in range(len(values)):
        (<uint32_t*>block.buffer.data)[i] = values[i]
    return block
