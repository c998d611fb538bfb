# BPE over ids, for the models whose tokens are not simply runs of text: those with a prefix or a suffix in
# their words, or with an unknown token.

cdef enum:
    # In the trie, a character comes after one of four bytes, which say where in the word it stands.
    PLACES = 0xFA
    NOT_FIRST = 1
    IS_LAST = 2


cdef struct PairEntry:
    uint64_t pair  # all ones if empty
    uint32_t priority
    uint32_t merged


cdef struct Symbol:
    uint32_t token  # NO_ID once it has merged into the one before
    uint32_t size  # in bytes
    uint32_t previous, next  # the first and the last symbol are only ends


cdef struct SymbolTables:
    const Unit* units
    const uint32_t* values
    const PairEntry* pairs
    size_t pair_mask
    uint32_t unknown
    bint drops_unknown, fuses_unknown, by_byte
    uint32_t byte_ids[256]


cdef inline const PairEntry* pair_entry(const SymbolTables* tables, uint32_t left, uint32_t right) noexcept nogil:
    """Its entry, or the empty one where it would go."""
    cdef uint64_t pair = <uint64_t>left << 32 | right
    cdef size_t at = mix(pair, 0, 0) & tables.pair_mask
    while tables.pairs[at].pair != pair and tables.pairs[at].merged != NO_ID:
        at = (at + 1) & tables.pair_mask
    return &tables.pairs[at]


cdef inline size_t add_symbol(Symbol* symbols, size_t count, uint32_t token, size_t size) noexcept nogil:
    symbols[count] = Symbol(token, size, count - 1, count + 1)
    return count + 1


cdef size_t first_symbols(const SymbolTables* tables, PieceCall* call, Symbol* symbols) noexcept nogil:
    """Returns the index of the one that ends the list."""
    cdef size_t at = 0, size, i, count = add_symbol(symbols, 0, NO_ID, 0), unknown_size = 0
    cdef uint32_t node, token
    while at < call.length and not is_stopped(call, at):
        size = 1 if tables.by_byte else character_size(call.text[at])
        node = child_of(tables.units, 0, PLACES + NOT_FIRST * (at != 0) + IS_LAST * (at + size == call.length))
        token = tables.values[descend(tables.units, node, call.text + at, size)]
        if token == NO_ID and has_fallback(tables.byte_ids, call.text + at, size):
            # As in tokenizers, these come before an unknown token that is still open.
            for i in range(size):
                count = add_symbol(symbols, count, tables.byte_ids[call.text[at + i]], 1)
        elif token != NO_ID or not tables.drops_unknown:
            if unknown_size and (token != NO_ID or not tables.fuses_unknown):
                count, unknown_size = add_symbol(symbols, count, tables.unknown, unknown_size), 0
            if token != NO_ID:
                count = add_symbol(symbols, count, token, size)
            else:
                unknown_size += size
        at += size
    if unknown_size:
        count = add_symbol(symbols, count, tables.unknown, unknown_size)
    return add_symbol(symbols, count, NO_ID, 0) - 1


cdef inline void offer_pair(
    const SymbolTables* tables, const Symbol* symbols, uint32_t left, Heap* heap
) noexcept nogil:
    """Adds the merge of a symbol with the next, if there is one."""
    cdef const PairEntry* entry = pair_entry(tables, symbols[left].token, symbols[symbols[left].next].token)
    if entry.merged != NO_ID:
        sift_up(heap.entries, heap.size, <uint64_t>entry.priority << 32 | left)
        heap.size += 1


cdef void symbol_bpe_encode(const void* data, PieceCall* call) noexcept nogil:
    cdef const SymbolTables* tables = <const SymbolTables*>data
    cdef uint32_t whole = tables.values[descend(tables.units, 0, call.text, call.length)], left, right
    if whole != NO_ID and may_give(call, whole):
        add_id(call, whole, 0, call.length)
        return
    # Each merge takes one key off the heap and adds at most two.
    cdef Symbol* symbols = <Symbol*>scratch_for(call, (call.length + 2) * (sizeof(Symbol) + 2 * sizeof(uint64_t)))
    if symbols == NULL:
        return
    cdef Heap heap = Heap(<uint64_t*>(symbols + call.length + 2), 0)
    cdef size_t last = first_symbols(tables, call, symbols), step = 0, at = 0
    cdef const PairEntry* entry
    cdef uint64_t key
    for left in range(1, last):
        offer_pair(tables, symbols, left, &heap)
    while heap.size and not is_stopped(call, step):
        key, step = pop(&heap), step + 1
        left, right = <uint32_t>key, symbols[<uint32_t>key].next
        entry = pair_entry(tables, symbols[left].token, symbols[right].token)
        if entry.merged != NO_ID and entry.priority == key >> 32:
            symbols[left].token, symbols[right].token = entry.merged, NO_ID
            symbols[left].size += symbols[right].size
            symbols[left].next, symbols[symbols[right].next].previous = symbols[right].next, left
            offer_pair(tables, symbols, symbols[left].previous, &heap)
            offer_pair(tables, symbols, left, &heap)
    left = 1
    while left != last:
        add_id(call, symbols[left].token, at, at + symbols[left].size)
        at, left = at + symbols[left].size, symbols[left].next


@cython.final
cdef class SymbolBpeModel(PieceModel):
    """`characters` has a dict for each place in a word, and `words` those pieces that are a token without merging.

    `merges` has four uint32 for each: the left id, the right id, the merged id and the priority.
    """

    cdef SymbolTables tables
    cdef ByteTrie trie
    cdef Block pairs

    def __cinit__(
        self, list characters not None, dict words not None, bytes merges not None, unknown, bint drops_unknown,
        bint fuses_unknown, list byte_ids not None, size_t id_limit, dict guards not None, bint by_byte,
    ):
        cdef SymbolTables* tables = &self.tables
        cdef size_t i, count = len(merges) // 16
        cdef uint32_t merge[4]
        cdef dict entries = dict(words)
        self.set_up(id_limit, guards, by_byte)
        for i in range(4):
            entries.update({bytes([PLACES + i]) + text: token for text, token in (<dict?>characters[i]).items()})
        self.checked(max(entries.values(), default=None))
        self.trie = ByteTrie(entries | {bytes([PLACES + i]): NO_ID for i in range(4)})
        self.pairs = new_block(sizeof(PairEntry) << bits_for(2 * count))
        memset(self.pairs.buffer.data, 0xFF, self.pairs.size)
        tables.units, tables.values = self.trie.units, self.trie.values
        tables.pairs, tables.pair_mask = <PairEntry*>self.pairs.buffer.data, self.pairs.size // sizeof(PairEntry) - 1
        tables.unknown, tables.drops_unknown, tables.fuses_unknown = self.checked(unknown), drops_unknown, fuses_unknown
        tables.by_byte = by_byte
        for i in range(256):
            tables.byte_ids[i] = self.checked(byte_ids[i] if i < <size_t>len(byte_ids) else None)
        for i in range(count):
            memcpy(merge, <const char*>merges + 16 * i, 16)
            self.checked(max(merge[0], merge[1], merge[2]))
            (<PairEntry*>pair_entry(tables, merge[0], merge[1]))[0] = PairEntry(
                <uint64_t>merge[0] << 32 | merge[1], merge[3], merge[2]
            )
        self.functions.data = tables
        self.functions.encode = symbol_bpe_encode
        self.functions.drops = drops_unknown
