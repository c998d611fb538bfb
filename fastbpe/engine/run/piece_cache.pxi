# One worker's memory of the pieces it has met. A hit compares the whole key, never a hash alone.
#
# Pieces of up to 16 bytes are in a table of whole entries, so a hit reads one cache line. Longer
# ones are records in an arena, found through an index. When the arena fills, it is emptied.
#
# Fresh memory is slow, so the three share one mapping, and touch only what they use. The table grows in place from
# its start, the index is at its end, and the arena grows from the index towards the table.

cdef enum:
    MAX_CACHED_BYTES = 1 << 16
    FIRST_ENTRIES = 1 << 12
    AMPLE_ENTRIES = 1 << 18
    GROUP_SLOTS = 4


cdef struct Entry:
    Key key
    Value value


cdef struct Record:
    Value value
    uint32_t length
    uint8_t text[4]  # and on; then the ids, if they are not inline


cdef struct PieceCache:
    Entry first_entries[FIRST_ENTRIES]  # so that a little text does not cost a huge page
    size_t limit  # in bytes: 7/8 for the mapping, of which the table takes up to half the limit; the rest for scratch
    uint8_t* memory
    Entry* entries  # a key's first place is its hash, and its second is that ^ 1
    uint32_t shift
    size_t capacity
    size_t filled
    uint64_t* index  # groups of slots, newer first: 32 bits of hash, and a record's offset in the mapping
    size_t index_mask
    size_t arena_start  # the offset of the newest record
    bint arena_full


cdef inline size_t entry_index(Key key, uint32_t shift) noexcept nogil:
    return hash_key(key.low, key.high) >> shift


cdef inline void clear_entry(Entry* entry) noexcept nogil:
    memset(&entry.key, 0xFE, sizeof(Key))
    entry.value = Value(0, 0)


cdef size_t floor_power_of_two(size_t value) noexcept nogil:
    while value & (value - 1):
        value &= value - 1
    return value


cdef inline size_t most_entries(const PieceCache* cache) noexcept nogil:
    return floor_power_of_two(cache.limit // 2 // sizeof(Entry))


cdef inline void put_entry(PieceCache* cache, Key key, Value value) noexcept nogil:
    """Most new keys never come again, so one evicts a key that is in its second place, if it can."""
    cdef size_t at = entry_index(key, cache.shift)
    cdef const Entry* first = &cache.entries[at]
    cdef bint is_at_home = entry_index(first.key, cache.shift) == at
    at ^= (first.value.high != 0) & (is_at_home | (cache.entries[at ^ 1].value.high == 0))
    cache.entries[at].key = key
    cache.entries[at].value = value
    cache.filled += 1


cdef inline void set_capacity(PieceCache* cache, Entry* entries, size_t capacity) noexcept nogil:
    cache.entries, cache.capacity, cache.shift, cache.filled = entries, capacity, 32 - trailing_zeros(capacity), 0


cdef inline void clear_entries(Entry* entries, size_t start, size_t count) noexcept nogil:
    memset(entries + start, 0, count * sizeof(Entry))
    if not start:  # zeros are the key of 16 NULs, which is looked for only here
        clear_entry(&entries[0])
        clear_entry(&entries[1])


cdef void grow_entries(PieceCache* cache, size_t capacity) noexcept nogil:
    """A place is the top bits of a hash, so keys only move up, and the last ones can move first."""
    cdef const Entry* old = cache.entries
    cdef size_t factor = capacity // cache.capacity, at = cache.capacity
    cdef Entry first, second
    cache.arena_full |= cache.arena_start < capacity * sizeof(Entry)
    set_capacity(cache, <Entry*>cache.memory, capacity)
    while at:
        at -= 2
        first, second = old[at], old[at + 1]
        clear_entries(cache.entries, at * factor, 2 * factor)
        if first.value.high:
            put_entry(cache, first.key, first.value)
        if second.value.high:
            put_entry(cache, second.key, second.value)


cdef inline size_t mapping_size(const PieceCache* cache) noexcept nogil:
    return cache.limit // 64 * 56


cdef inline size_t index_size(const PieceCache* cache) noexcept nogil:
    return (cache.index_mask + GROUP_SLOTS) * sizeof(uint64_t)


cdef bint open_cache(PieceCache* cache, size_t limit) noexcept nogil:
    """`cache` is zeros, and `limit` is from 1 KiB to 4 GiB."""
    cache.limit = limit
    cache.memory = <uint8_t*>map_memory(mapping_size(cache))
    if cache.memory == NULL:
        return False
    cache.index_mask = floor_power_of_two(limit // 16 // sizeof(uint64_t)) - GROUP_SLOTS
    cache.arena_start = mapping_size(cache) - index_size(cache)
    cache.index = <uint64_t*>(cache.memory + cache.arena_start)
    set_capacity(cache, cache.first_entries, min(<size_t>FIRST_ENTRIES, most_entries(cache)))
    clear_entries(cache.entries, 0, 2)
    return True


cdef void close_cache(PieceCache* cache) noexcept nogil:
    unmap_memory(cache.memory, mapping_size(cache))


cdef inline void tend_cache(PieceCache* cache) noexcept nogil:
    """Grows or empties the cache. Only between batches, whose values point into the arena."""
    # A large table is slow to fault in, so it must be fuller before it grows.
    cdef size_t i, quarters = 2 if cache.capacity < AMPLE_ENTRIES else 3
    if unlikely(cache.filled > cache.capacity // 4 * quarters) and cache.capacity < most_entries(cache):
        grow_entries(cache, min(max(cache.capacity * 4, <size_t>16 * FIRST_ENTRIES), most_entries(cache)))
    if unlikely(cache.arena_full):
        for i in range(cache.capacity):
            if form_of(&cache.entries[i].value) == ELSEWHERE:
                clear_entry(&cache.entries[i])
        memset(cache.index, 0, index_size(cache))
        cache.arena_start = mapping_size(cache) - index_size(cache)
        cache.arena_full = False


cdef inline uint8_t* take_arena(PieceCache* cache, size_t size) noexcept nogil:
    """Ids are copied out 32 bytes at a time, for which the index after the arena makes room."""
    size = (size + 7) & ~<size_t>7
    if cache.arena_start < cache.capacity * sizeof(Entry) + size:
        cache.arena_full = True
        return NULL
    cache.arena_start -= size
    return cache.memory + cache.arena_start


cdef inline bint move_to_arena(PieceCache* cache, Value* value) noexcept nogil:
    if value.high >> 56 != ELSEWHERE:
        return True
    cdef uint8_t* ids = take_arena(cache, <uint32_t>value.high * sizeof(uint32_t))
    if ids == NULL:
        return False
    memcpy(ids, <void*>value.low, <uint32_t>value.high * sizeof(uint32_t))
    value.low = <uintptr_t>ids
    return True


cdef inline bint recall_displaced(PieceCache* cache, Key key, Value* value) noexcept nogil:
    """Looks in a short key's second place, and moves it back to its first."""
    cdef size_t at = entry_index(key, cache.shift)
    cdef Entry found = cache.entries[at ^ 1]
    if (found.key.low ^ key.low) | (found.key.high ^ key.high):
        return False
    cache.entries[at ^ 1] = cache.entries[at]
    cache.entries[at] = found
    value[0] = found.value
    return True


cdef inline uint64_t* index_slots(const PieceCache* cache, uint64_t hashed) noexcept nogil:
    return &cache.index[(hashed >> 8) & cache.index_mask]


cdef inline uint32_t likely_record(const PieceCache* cache, uint64_t hashed) noexcept nogil:
    """The offset of a record with this hash, or 0."""
    cdef const uint64_t* slots = index_slots(cache, hashed)
    cdef uint64_t wanted = hashed >> 32 << 32
    cdef uint64_t nearest = min(slots[0] ^ wanted, slots[1] ^ wanted, slots[2] ^ wanted, slots[3] ^ wanted)
    return 0 if nearest >> 32 else <uint32_t>nearest


cdef inline bint recall_long(
    const PieceCache* cache, uint32_t offset, const uint8_t* text, size_t length, Value* value
) noexcept nogil:
    cdef const Record* record = <const Record*>(cache.memory + offset)
    if not offset or record.length != length or not same_long_bytes(record.text, text, length):
        return False
    value[0] = record.value
    return True


cdef inline void remember(
    PieceCache* cache, const uint8_t* text, size_t length, uint64_t hashed, Value value
) noexcept nogil:
    if length <= KEY_BYTES:
        if move_to_arena(cache, &value):
            put_entry(cache, make_key(text, length), value)
        return
    if length > min(<size_t>MAX_CACHED_BYTES, cache.limit // 32):
        return
    cdef Record* record = <Record*>take_arena(cache, sizeof(Value) + sizeof(uint32_t) + length)
    cdef uint64_t* slots = index_slots(cache, hashed)
    if record != NULL and move_to_arena(cache, &value):
        record.value = value
        record.length = length
        memcpy(<uint8_t*>record + sizeof(Value) + sizeof(uint32_t), text, length)
        slots[3], slots[2], slots[1] = slots[2], slots[1], slots[0]
        slots[0] = hashed >> 32 << 32 | <uint64_t>(<uint8_t*>record - cache.memory)
