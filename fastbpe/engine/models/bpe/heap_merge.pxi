# The merge that defines the result: a binary heap of candidate pairs over a doubly linked list
# of symbols. O(n log n), and leftmost first among equal priorities.

cdef struct Node:
    # Node i starts at byte i, so `next` is also where it ends.
    uint32_t symbol
    uint32_t merged  # with the next node, or NO_SYMBOL; a heap entry of another priority is stale
    uint32_t previous
    uint32_t next


cdef struct Heap:
    uint64_t* entries  # priority << 32 | node
    size_t size


cdef inline void sift_up(uint64_t* entries, size_t at, uint64_t entry) noexcept nogil:
    while at and entries[(at - 1) // 2] > entry:
        entries[at] = entries[(at - 1) // 2]
        at = (at - 1) // 2
    entries[at] = entry


cdef inline uint64_t pop(Heap* heap) noexcept nogil:
    cdef uint64_t* entries = heap.entries
    cdef uint64_t top = entries[0]
    cdef size_t at = 0, child = 1, size = heap.size - 1
    # Sinking the hole to the bottom, then lifting the last entry, needs no guess at each level.
    while child < size:
        child += entries[child + 1] < entries[child]
        entries[at] = entries[child]
        at = child
        child = 2 * at + 1
    sift_up(entries, at, entries[size])
    heap.size = size
    return top


cdef inline uint32_t priority_of(const Tables* tables, uint32_t merged) noexcept nogil:
    return tables.priorities[merged] & NO_SYMBOL if tables.tied and merged != NO_SYMBOL else merged


cdef inline size_t first_symbol(
    const Tables* tables, const uint8_t* text, size_t length, uint32_t* symbol
) noexcept nogil:
    """The symbol that a text starts with before any merge: a character or a byte. Returns its size."""
    cdef size_t size = character_size(text[0])
    cdef uint32_t point
    symbol[0] = text[0]
    if not tables.character_count or size == 1 or size > length:
        return 1
    point = decode_character(text)
    if point >= tables.character_count or tables.characters[point] == NO_SYMBOL:
        return 1
    symbol[0] = tables.characters[point]
    return size


cdef inline uint32_t first_pair(const Tables* tables, uint32_t left, uint32_t right) noexcept nogil:
    return tables.byte_pairs[left | right << 8] if left | right < 256 else find_pair(&tables.pairs, left, right)


cdef inline void offer(const Tables* tables, Heap* heap, Node* nodes, uint32_t at, uint32_t merged) noexcept nogil:
    nodes[at].merged = merged
    if merged != NO_SYMBOL:
        sift_up(heap.entries, heap.size, <uint64_t>priority_of(tables, merged) << 32 | at)
        heap.size += 1


cdef Node* heap_merge(const Tables* tables, Buffer* scratch, const uint8_t* text, size_t length) noexcept nogil:
    """Merges one or more bytes. Returns the list, which starts at node 0; NULL if memory ran out."""
    # A merge takes one entry and adds at most two, so the heap stays below twice the length.
    if not reserve(scratch, (length + 1) * (sizeof(Node) + 2 * sizeof(uint64_t))):
        return NULL
    cdef Node* nodes = <Node*>scratch.data
    cdef Heap heap = Heap(<uint64_t*>(nodes + length + 1), 0)
    cdef uint32_t at = 0, before = length, after, symbol, merged, with_before, with_after
    cdef uint64_t entry

    # One node, which merges with nothing, stands for both ends.
    nodes[length] = Node(NO_SYMBOL, NO_SYMBOL, 0, 0)
    while at < length:
        after = at + first_symbol(tables, text + at, length - at, &symbol)
        nodes[at] = Node(symbol, NO_SYMBOL, before, after)
        if at:
            offer(tables, &heap, nodes, before, first_pair(tables, nodes[before].symbol, symbol))
        before = at
        at = after

    while heap.size:
        entry = pop(&heap)
        at = <uint32_t>entry
        merged = nodes[at].merged
        if priority_of(tables, merged) != entry >> 32:
            continue
        before = nodes[at].previous
        after = nodes[nodes[at].next].next
        nodes[nodes[at].next].merged = NO_SYMBOL
        nodes[at].symbol = merged
        nodes[at].next = after
        nodes[after].previous = at
        with_before = find_pair(&tables.pairs, nodes[before].symbol, merged)
        with_after = find_pair(&tables.pairs, merged, nodes[after].symbol)
        offer(tables, &heap, nodes, before, with_before)
        offer(tables, &heap, nodes, at, with_after)
    return nodes
