# The pairs of neighbouring symbols that training has met: found by their symbols, and queued by count.
#
# A pair's count only falls once it has been queued, so a queued count that is too high is put
# right when it comes to the top.

cdef struct Pair:
    uint64_t symbols  # left << 32 | right
    int64_t count
    uint32_t first  # its places, in order, are places[first:first + size]; some may be stale
    uint32_t size


cdef struct Queued:
    int64_t count
    uint64_t order  # among equal counts, the least comes first


cdef struct Pairs:
    Buffer entries
    size_t count
    uint32_t* slots  # 0, or 1 + an index in `entries`
    size_t bits
    Buffer queue  # a binary heap
    size_t queued


cdef inline uint64_t both_symbols(uint32_t left, uint32_t right) noexcept nogil:
    return <uint64_t>left << 32 | right


cdef inline Pair* pair_at(const Pairs* pairs, size_t index) noexcept nogil:
    return <Pair*>pairs.entries.data + index


cdef inline size_t pair_slot(const Pairs* pairs, uint64_t symbols) noexcept nogil:
    return fold(symbols ^ 0xC1F5FA9BF8C0E3D7ULL, 0x9E3779B97F4A7C15ULL) & ((<size_t>1 << pairs.bits) - 1)


cdef inline Pair* find_counted_pair(const Pairs* pairs, uint64_t symbols) noexcept nogil:
    cdef size_t place = pair_slot(pairs, symbols)
    while pairs.slots[place]:
        if pair_at(pairs, pairs.slots[place] - 1).symbols == symbols:
            return pair_at(pairs, pairs.slots[place] - 1)
        place = (place + 1) & ((<size_t>1 << pairs.bits) - 1)
    return NULL


cdef inline void enter_pair(Pairs* pairs, size_t index) noexcept nogil:
    cdef size_t place = pair_slot(pairs, pair_at(pairs, index).symbols)
    while pairs.slots[place]:
        place = (place + 1) & ((<size_t>1 << pairs.bits) - 1)
    pairs.slots[place] = index + 1


cdef bint grow_pair_slots(Pairs* pairs) noexcept nogil:
    cdef size_t index, bits = max(pairs.bits + 1, <size_t>12)
    cdef uint32_t* slots = <uint32_t*>map_memory(sizeof(uint32_t) << bits)
    if slots == NULL:
        return False
    unmap_memory(pairs.slots, sizeof(uint32_t) << pairs.bits)
    pairs.slots, pairs.bits = slots, bits
    for index in range(pairs.count):
        enter_pair(pairs, index)
    return True


cdef inline Pair* new_pair(Pairs* pairs, uint64_t symbols) noexcept nogil:
    """NULL if memory ran out. Earlier pointers to pairs are no longer good."""
    if not reserve(&pairs.entries, (pairs.count + 1) * sizeof(Pair)):
        return NULL
    if 2 * pairs.count >= <size_t>1 << pairs.bits and not grow_pair_slots(pairs):
        return NULL
    pair_at(pairs, pairs.count)[0] = Pair(symbols, 0, 0, 0)
    enter_pair(pairs, pairs.count)
    pairs.count += 1
    return pair_at(pairs, pairs.count - 1)


cdef inline bint comes_before(Queued a, Queued b) noexcept nogil:
    return a.count > b.count or (a.count == b.count and a.order < b.order)


cdef inline bint enqueue(Pairs* pairs, Queued entry) noexcept nogil:
    if not reserve(&pairs.queue, (pairs.queued + 1) * sizeof(Queued)):
        return False
    cdef Queued* queue = <Queued*>pairs.queue.data
    cdef size_t at = pairs.queued
    while at != 0 and comes_before(entry, queue[(at - 1) // 2]):
        queue[at] = queue[(at - 1) // 2]
        at = (at - 1) // 2
    queue[at] = entry
    pairs.queued += 1
    return True


cdef Queued dequeue(Pairs* pairs) noexcept nogil:
    cdef Queued* queue = <Queued*>pairs.queue.data
    cdef size_t at = 0, child = 1
    pairs.queued -= 1
    cdef Queued top = queue[0], last = queue[pairs.queued]
    while child < pairs.queued:
        child += comes_before(queue[child + 1], queue[child])
        if not comes_before(queue[child], last):
            break
        queue[at] = queue[child]
        at = child
        child = 2 * at + 1
    queue[at] = last
    return top


cdef void release_pairs(Pairs* pairs) noexcept nogil:
    release(&pairs.entries)
    release(&pairs.queue)
    unmap_memory(pairs.slots, sizeof(uint32_t) << pairs.bits)
