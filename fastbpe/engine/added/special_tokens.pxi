# An encoding's special and added tokens, and what each call does with them.

cdef enum:
    MAX_SPECIAL_BYTES = 1024  # a search costs up to this many steps for each byte of text
    MAX_POLICIES = 64


@cython.binding(True)  # public, so it has a signature
def raise_disallowed_special_token(token, where=""):
    # Callers match on the first sentence, so it is tiktoken's.
    raise ValueError(
        f"Encountered text corresponding to disallowed special token {token!r}{where}.\n"
        f"To encode it as the special token, pass allowed_special={{{token!r}}}.\n"
        "To encode it as plain text, pass disallowed_special=(), or a set that leaves it out."
    )


cdef int raise_disallowed_added_token(token) except -1:
    raise ValueError(
        f"Encountered text corresponding to disallowed special token {token!r}.\n"
        "It is an added token that is not special, so `encode` gives its id wherever it is not disallowed.\n"
        "To keep a user's text from becoming a token of the chat format, use enc.chat() or enc.encode_segments()."
    )


@cython.final
@cython.internal
cdef class Policy:
    """What one call does with each special token."""

    cdef bytes actions  # by index; None if all are plain text
    cdef dict foreign  # refused strings that are no special token of this encoding, by how they start
    cdef frozenset not_special  # the texts of the added tokens that always match
    cdef Trust trust  # only in a policy that is made for one text

    cdef inline int refuse_foreign(self, text) except -1:
        if self.foreign:
            for start, names in self.foreign.items():
                for name in names if start in text else ():
                    if name in text and name in self.not_special:
                        raise_disallowed_added_token(name)
                    if name in text:
                        raise_disallowed_special_token(name)
        return 0


cdef frozenset NO_SPECIALS = frozenset()
cdef str ALL = "all"


@cython.final
cdef class SpecialTokens:
    cdef SpecialTable table
    cdef tuple names  # by index; None for a token that is not special, which always matches
    cdef frozenset not_special
    cdef list late_indexes
    cdef list arrays  # keeps the table's memory alive
    cdef dict policies
    cdef size_t longest  # in bytes
    cdef uint8_t any_flags
    cdef Policy plain, strict

    def __cinit__(self, list tokens not None, word_edges, bint changes_starts):
        """Takes `assembly.Matched` tuples. `changes_starts` if the text after a token gains or loses spaces."""
        self.names = tuple([token.name if token.special else None for token in tokens])
        self.not_special = frozenset([token.name for token in tokens if not token.special])
        self.late_indexes = [index for index, token in enumerate(tokens) if token.late]
        self.policies = {}
        self.arrays = []
        cdef list encoded = [checked_special(token.text, token.id) for token in tokens]
        cdef bytes flags = bytes(
            [SINGLE_WORD * token.single_word | LSTRIP * token.lstrip | RSTRIP * token.rstrip for token in tokens]
        )
        self.table.ids = <uint32_t*>self.keep(uint32_block([token.id for token in tokens]))
        self.table.flags = self.keep(padded_copy(flags))
        self.table.word_edges = <uint32_t*>self.keep(uint32_block(list(word_edges)))
        self.table.word_edge_count = len(word_edges)
        self.build_trie(&self.table.early, {i: text for i, text in enumerate(encoded) if not tokens[i].late})
        self.build_trie(&self.table.late, {i: text for i, text in enumerate(encoded) if tokens[i].late})
        self.index_for_decoding(tokens)
        for token, token_flags in zip(tokens, flags):
            self.any_flags |= token_flags
            self.note_neighbours(str.__str__(token.text), token.single_word, changes_starts or token_flags & ~LSTRIP)
        self.table.strips = self.any_flags & (LSTRIP | RSTRIP) != 0
        self.longest = max(map(len, encoded), default=0)
        self.plain = self.make_policy(NO_SPECIALS, NO_SPECIALS)
        self.strict = self.make_policy(NO_SPECIALS, ALL)

    cdef uint8_t* keep(self, Block block) except NULL:
        self.arrays.append(block)
        return block.buffer.data

    cdef int index_for_decoding(self, list tokens) except -1:
        # Where two names share an id, decoding gives the first.
        cdef dict by_id = {token.id: token for token in reversed(tokens)}
        cdef list ids = sorted(by_id), texts = [by_id[token].decoded.encode() for token in ids], offsets = [0]
        for text in texts:
            offsets.append(offsets[len(offsets) - 1] + len(text))
        self.table.distinct = len(ids)
        self.table.sorted_ids = <uint32_t*>self.keep(uint32_block(ids))
        self.table.offsets = <uint32_t*>self.keep(uint32_block(offsets))
        self.table.text = self.keep(padded_copy(b"".join(texts)))
        self.table.special = self.keep(padded_copy(bytes([by_id[token].special for token in ids])))
        return 0

    cdef int note_neighbours(self, str text, bint looks_before, bint looks_after) except -1:
        cdef Py_ssize_t at
        cdef uint32_t other, first = ord(text[0]), last = ord(text[len(text) - 1])
        for at in range(1, len(text)):
            set_bit(self.table.neighbours, neighbour_index(ord(text[at - 1]), ord(text[at])))
        if looks_before:
            for other in range(256):
                set_bit(self.table.neighbours, neighbour_index(other, first))
        if looks_after:
            for other in range(256):
                set_bit(self.table.neighbours, neighbour_index(last, other))
        return 0

    cdef int build_trie(self, Trie* trie, dict texts) except -1:
        if not texts:
            return 0
        cdef TrieNode* nodes = <TrieNode*>self.keep(new_block(sizeof(TrieNode) * (1 + sum(map(len, texts.values())))))
        cdef uint32_t used = 1, node = 0
        cdef uint32_t* link
        cdef uint8_t byte
        cdef bytes text
        for index, text in texts.items():
            link = &trie.roots[<uint8_t>text[0]]
            for byte in text:
                while link[0] and nodes[link[0]].byte != byte:
                    link = &nodes[link[0]].sibling
                if not link[0]:
                    nodes[used] = TrieNode(0, 0, -1, byte)
                    link[0] = used
                    used += 1
                node = link[0]
                link = &nodes[node].child
            if nodes[node].token >= 0:
                raise ValueError(f"Two added tokens are both {text.decode()!r} once normalized. Remove one.")
            nodes[node].token = index
        trie.nodes = nodes
        return note_openings(trie, {text[:2] for text in texts.values()})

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
        cdef frozenset known = frozenset(self.names) - {None}
        if allowed == ALL:
            allowed = known
        if disallowed == ALL:
            disallowed = known - allowed
        for name in allowed | disallowed:
            if not isinstance(name, str):
                raise TypeError(f"Special tokens are named by their text, as str, not by {name!r}.")
        cdef bytes actions = bytes(
            [
                REFUSE if name in disallowed else ALLOW if name in allowed or name is None else AS_TEXT
                for name in self.names
            ]
        )
        cdef Policy policy = Policy.__new__(Policy)
        policy.actions = actions if any(actions) else None
        policy.not_special = self.not_special
        policy.foreign = {}
        for name in sorted(disallowed - known):
            policy.foreign.setdefault(name[:2], []).append(name)
        return policy


cdef bytes checked_special(name, token):
    if not isinstance(name, str):
        raise TypeError(f"special_tokens must map str to int, but has the key {name!r}.")
    cdef bytes text = str.encode(name)
    if not 0 < len(text) <= MAX_SPECIAL_BYTES:
        raise ValueError(f"The special token with id {token} must have from 1 to {MAX_SPECIAL_BYTES} bytes.")
    if not 0 <= PyNumber_Index(token) <= NO_ID:
        raise OverflowError(f"The id of {name!r} is {token}. Ids go from 0 to 2**32 - 1.")
    return text
