# WordPiece: the longest token that starts the word, then the longest that continues it, and so on.
#
# Failure links make that linear (Song and others, "Fast WordPiece Tokenization", 2021). Where the trie has no way on,
# a node's link says which tokens are complete, and at which node what is left of its text stands.

cdef enum:
    CONTINUING = 0xFE  # in the trie, this byte comes before each token that continues a word
    IS_ROPE = 1 << 30


cdef struct Failure:
    uint32_t node  # 0 if the word is unknown
    uint32_t tokens  # an id, or IS_ROPE and the index of a pair of these; with no node, whether any token matched


cdef struct WordPieceTables:
    const Unit* units
    const uint32_t* values
    const Failure* failures
    const uint32_t* ropes
    uint32_t continuing  # the node after that byte
    uint32_t unknown
    size_t max_characters
    bint by_byte
    bint has_guards


cdef inline bint add_rope(const WordPieceTables* tables, PieceCall* call, uint32_t tokens) noexcept nogil:
    """The end of `call.ids` serves as a stack. It cannot meet the ids, since each entry stands for at least one."""
    cdef uint32_t* top = call.ids + call.length
    cdef bint plain = True
    while True:
        while tokens & IS_ROPE:
            top -= 1
            top[0], tokens = tables.ropes[2 * (tokens ^ IS_ROPE) + 1], tables.ropes[2 * (tokens ^ IS_ROPE)]
        plain &= call.guards[tokens] < 0
        call.ids[call.count] = tokens
        call.count += 1
        if top == call.ids + call.length:
            return plain
        tokens = top[0]
        top += 1


cdef bint match_plainly(const WordPieceTables* tables, PieceCall* call) noexcept nogil:
    """Without the links, for ranges and for a word that spells a special token. False if the word is unknown."""
    cdef size_t start = 0, at, end
    cdef uint32_t node, token = NO_ID
    call.count = 0
    while start < call.length and not is_stopped(call, call.count):
        node, end = tables.continuing if start else 0, start
        for at in range(start, call.length):
            node = child_of(tables.units, node, call.text[at])
            if not node:
                break
            if tables.values[node] != NO_ID and may_give(call, tables.values[node]):
                token, end = tables.values[node], at + 1
        if end == start:
            return False
        add_id(call, token, start, end)
        start = end
    return True


cdef bint match_by_links(const WordPieceTables* tables, PieceCall* call) noexcept nogil:
    cdef size_t at = 0
    cdef uint32_t node = 0, child
    while at < call.length or node != tables.continuing:
        child = child_of(tables.units, node, call.text[at]) if at < call.length else 0
        if child:
            node, at = child, at + 1
            continue
        if not tables.failures[node].node:
            # A special token that is not allowed may have led here.
            return tables.has_guards and tables.failures[node].tokens != 0 and match_plainly(tables, call)
        if not add_rope(tables, call, tables.failures[node].tokens):
            return match_plainly(tables, call)
        node = tables.failures[node].node
        if is_stopped(call, call.count):
            break
    return True


cdef void wordpiece_encode(const void* data, PieceCall* call) noexcept nogil:
    cdef const WordPieceTables* tables = <const WordPieceTables*>data
    cdef size_t at, characters = call.length
    if characters > tables.max_characters and not tables.by_byte:
        for at in range(call.length):
            characters -= is_continuation(call.text[at])
    if characters <= tables.max_characters:
        if match_by_links(tables, call) if call.ranges == NULL else match_plainly(tables, call):
            return
    call.count = 0
    add_id(call, tables.unknown, 0, call.length)


@cython.final
cdef class WordPieceModel(PieceModel):
    """It takes over the trie, which has CONTINUING before each token that continues a word, and also alone."""

    cdef WordPieceTables tables
    cdef ByteTrie trie
    cdef Block failures, ropes

    def __cinit__(
        self, ByteTrie trie not None, bytes lengths not None, unknown, size_t max_characters, size_t id_limit,
        dict guards not None, bint by_byte,
    ):
        self.set_up(min(id_limit, <size_t>IS_ROPE), guards, by_byte)
        self.take_trie(trie, lengths)
        self.trie = trie
        if not child_of(trie.units, 0, CONTINUING):
            raise ValueError("The trie has no place for the tokens that continue a word.")
        self.failures, self.ropes = zeroed_block(self.trie.size * sizeof(Failure)), new_block(0)
        self.tables = WordPieceTables(
            self.trie.units, self.trie.values, <Failure*>self.failures.buffer.data, NULL,
            child_of(self.trie.units, 0, CONTINUING), self.checked(unknown), max_characters, by_byte, len(guards) != 0,
        )
        self.link()
        self.tables.ropes = <uint32_t*>self.ropes.buffer.data
        self.functions.data = &self.tables
        self.functions.encode = wordpiece_encode

    cdef int link(self) except -1:
        """Breadth first, so that the links of all shorter texts are known."""
        cdef Block queue = new_block((self.trie.size + 2) * sizeof(uint32_t))
        cdef uint32_t* nodes = <uint32_t*>queue.buffer.data
        cdef Block lists = zeroed_block(2 * self.trie.size * sizeof(uint32_t))
        cdef uint32_t* first_child = <uint32_t*>lists.buffer.data  # by base
        cdef uint32_t* sibling = first_child + self.trie.size
        cdef const Unit* units = self.trie.units
        cdef size_t done = 0, count = 2
        cdef uint32_t parent, node
        for node in range(256, self.trie.size):
            if <uint8_t>units[node].link < CONTINUING:
                sibling[node] = first_child[node - <uint8_t>units[node].link]
                first_child[node - <uint8_t>units[node].link] = node
        nodes[0], nodes[1] = self.tables.continuing, 0
        while done < count:
            parent, done = nodes[done], done + 1
            node = first_child[units[parent].link >> BASE_SHIFT]
            while node:
                nodes[count], count = node, count + 1
                (<Failure*>self.failures.buffer.data)[node] = self.failure_of(parent, node, <uint8_t>units[node].link)
                node = sibling[node]
        return 0

    cdef Failure failure_of(self, uint32_t parent, uint32_t node, uint8_t byte) except *:
        if self.trie.values[node] != NO_ID:
            return Failure(self.tables.continuing, self.trie.values[node])
        cdef Failure failure = self.tables.failures[parent], further
        while failure.node and not child_of(self.trie.units, failure.node, byte):
            further = self.tables.failures[failure.node]
            if not further.node:
                return Failure(0, True)
            require(&self.ropes.buffer, self.ropes.size + 8)
            memcpy(self.ropes.buffer.data + self.ropes.size, &failure.tokens, 4)
            memcpy(self.ropes.buffer.data + self.ropes.size + 4, &further.tokens, 4)
            failure = Failure(further.node, IS_ROPE | self.ropes.size // 8)
            self.ropes.size += 8
        return Failure(child_of(self.trie.units, failure.node, byte), failure.tokens) if failure.node else failure
