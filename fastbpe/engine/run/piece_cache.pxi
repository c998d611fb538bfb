# One worker's memory of the pieces it has met. A hit compares the whole key, never a hash alone.
#
# Pieces of up to 16 bytes are in a table of whole entries, so a hit reads one cache line. Longer
# ones are records in an arena, found through an index. When the arena fills, it is emptied.

cdef enum:
    MAX_CACHED_BYTES = 256
    FIRST_ENTRIES = 1 << 12
    AMPLE_ENTRIES = 1 << 18


cdef struct Entry:
    Key key
    Value value


cdef struct Record:
    Value value
    uint32_t length
    uint8_t text[4]  # and on; then the ids, if they are not inline


cdef struct PieceCache:
    size_t limit  # in bytes: half for entries, 3/8 for the index and the arena, the rest for scratch
    Entry* entries  # a key is at its hash, or at that place ^ 1 if a newer key took it
    uint32_t shift
    size_t capacity
    size_t filled
    uint64_t* index  # pairs of slots, newer first: 32 bits of hash, and an offset into the arena
    size_t index_mask
    uint8_t* arena
    size_t arena_size
    size_t arena_used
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
    cdef size_t at = entry_index(key, cache.shift)
    cdef Entry* entry = &cache.entries[at]
    if entry.value.high:
        cache.entries[at ^ 1] = entry[0]
    entry.key = key
    entry.value = value
    cache.filled += 1


cdef bint grow_entries(PieceCache* cache, size_t capacity) noexcept nogil:
    cdef Entry* old = cache.entries
    cdef Entry* entries = <Entry*>map_memory(capacity * sizeof(Entry))
    cdef size_t i, old_capacity = cache.capacity, both = (cache.capacity + capacity) * sizeof(Entry)
    if entries == NULL:
        return False
    # Fresh entries are zeros, which is the key of 16 NULs. That key is looked for only here.
    clear_entry(&entries[0])
    clear_entry(&entries[1])
    cache.entries = entries
    cache.capacity = capacity
    cache.filled = 0
    cache.shift = 32
    while capacity > 1:
        capacity //= 2
        cache.shift -= 1
    # The old entries are dropped if holding both tables would pass the limit.
    if both + index_size(cache) + cache.arena_used <= cache.limit // 8 * 7:
        for i in range(old_capacity):
            if old[i].value.high:
                put_entry(cache, old[i].key, old[i].value)
    unmap_memory(old, old_capacity * sizeof(Entry))
    return True


cdef inline size_t index_size(const PieceCache* cache) noexcept nogil:
    return (cache.index_mask + 2) * sizeof(uint64_t)


cdef bint open_cache(PieceCache* cache, size_t limit) noexcept nogil:
    """`limit` is from 1 KiB to 4 GiB."""
    cache.limit = limit
    cache.index_mask = floor_power_of_two(limit // 16 // sizeof(uint64_t)) - 2
    cache.arena_size = limit // 8 * 3 - index_size(cache)
    cache.index = <uint64_t*>map_memory(limit // 8 * 3)
    cache.arena = <uint8_t*>cache.index + index_size(cache)
    cache.arena_used = 8  # so that no record has the offset 0
    return cache.index != NULL and grow_entries(cache, min(<size_t>FIRST_ENTRIES, most_entries(cache)))


cdef void close_cache(PieceCache* cache) noexcept nogil:
    unmap_memory(cache.entries, cache.capacity * sizeof(Entry))
    unmap_memory(cache.index, cache.limit // 8 * 3)


cdef inline void tend_cache(PieceCache* cache) noexcept nogil:
    """Grows or empties the cache. Only between batches, whose values point into the arena."""
    cdef size_t i
    # A larger table is slower to fault in and to read, so it must be earned.
    if unlikely(cache.filled > (cache.capacity // 2 if cache.capacity < AMPLE_ENTRIES else cache.capacity * 2)):
        cache.filled = 0
        if cache.capacity < most_entries(cache):
            # Without the memory, the present size still works.
            grow_entries(cache, min(max(cache.capacity * 4, <size_t>16 * FIRST_ENTRIES), most_entries(cache)))
    if unlikely(cache.arena_full):
        for i in range(cache.capacity):
            if form_of(&cache.entries[i].value) == ELSEWHERE:
                clear_entry(&cache.entries[i])
        memset(cache.index, 0, index_size(cache))
        cache.arena_used = 8
        cache.arena_full = False


cdef inline uint8_t* take_arena(PieceCache* cache, size_t size) noexcept nogil:
    cdef uint8_t* start = cache.arena + cache.arena_used
    size = (size + 7) & ~<size_t>7
    # Ids are copied out 32 bytes at a time.
    if cache.arena_used + size + 32 > cache.arena_size:
        cache.arena_full = True
        return NULL
    cache.arena_used += size
    return start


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
    cdef uint64_t nearest = min(slots[0] ^ wanted, slots[1] ^ wanted)
    return 0 if nearest >> 32 else <uint32_t>nearest


cdef inline bint recall_long(
    const PieceCache* cache, uint32_t offset, const uint8_t* text, size_t length, Value* value
) noexcept nogil:
    cdef const Record* record = <const Record*>(cache.arena + offset)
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
    if length > MAX_CACHED_BYTES:
        return
    cdef Record* record = <Record*>take_arena(cache, sizeof(Value) + sizeof(uint32_t) + length)
    cdef uint64_t* slots = index_slots(cache, hashed)
    if record != NULL and move_to_arena(cache, &value):
        record.value = value
        record.length = length
        memcpy(<uint8_t*>record + sizeof(Value) + sizeof(uint32_t), text, length)
        slots[1] = slots[0]
        slots[0] = hashed >> 32 << 32 | <uint64_t>(<uint8_t*>record - cache.arena)
