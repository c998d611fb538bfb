# The ids of one piece, as the cache and the models hold them, and writing them out.

cdef enum:
    INLINE_IDS = 4
    ELSEWHERE = 0x80


cdef struct Value:
    # Up to four ids, of which the last has 24 bits; or the address and number of ids that are
    # elsewhere. The top byte is the number of inline ids, ELSEWHERE, or 0 in an empty entry.
    uint64_t low
    uint64_t high


cdef inline size_t form_of(const Value* value) noexcept nogil:
    return (<const uint8_t*>value)[15]


cdef inline size_t count_of(const Value* value) noexcept nogil:
    return <uint32_t>value.high if form_of(value) == ELSEWHERE else form_of(value)


cdef inline Value value_elsewhere(const uint32_t* ids, size_t count) noexcept nogil:
    return Value(<uintptr_t>ids, <uint64_t>ELSEWHERE << 56 | count)


cdef inline Value value_of_id(uint32_t token) noexcept nogil:
    return Value(token, <uint64_t>1 << 56)


cdef inline Value value_of_ids(const uint32_t* ids, size_t count) noexcept nogil:
    """Reads four ids, however few there are."""
    if unlikely((count > INLINE_IDS) | (count == INLINE_IDS) & (ids[INLINE_IDS - 1] >> 24 != 0)):
        return value_elsewhere(ids, count)
    return Value(load64(ids), load64(ids + 2) << 8 >> 8 | <uint64_t>count << 56)


cdef inline void store_ids(uint8_t* out, size_t width, const uint32_t* ids, size_t count) noexcept nogil:
    cdef size_t i
    if width == 4:
        memcpy(out, ids, count * 4)
    elif width == 2:
        for i in range(count):
            (<uint16_t*>out)[i] = ids[i]
    elif width == 8:
        for i in range(count):
            (<uint64_t*>out)[i] = ids[i]
    else:
        for i in range(count):
            out[i] = ids[i]


cdef void move_ids(uint8_t* out, size_t width, const uint32_t* ids, size_t count) noexcept nogil:
    """Like `store_ids`, but a huge source is given back to the system as it is read."""
    while count >= HUGE_IDS:
        store_ids(out, width, ids, HUGE_IDS)
        discard_memory(ids, HUGE_IDS * sizeof(uint32_t))
        out, ids, count = out + HUGE_IDS * width, ids + <size_t>HUGE_IDS, count - HUGE_IDS
    store_ids(out, width, ids, count)


cdef inline uint32_t* write_ids(const Value* value, const Value* stop, uint32_t* out) noexcept nogil:
    """Writes up to 8 ids of junk after the last."""
    cdef const uint32_t* ids
    cdef size_t at, count
    while value < stop:
        count = form_of(value)
        copy15(out, value)
        if unlikely(count == ELSEWHERE):
            ids, count = <const uint32_t*>value.low, <uint32_t>value.high
            copy16(out, ids)
            copy16(out + 4, ids + 4)
            if unlikely(count >= HUGE_IDS):
                move_ids(<uint8_t*>out, sizeof(uint32_t), ids, count)
            else:
                for at in range(8, count, 4):
                    copy16(out + at, ids + at)
        out += count
        value += 1
    return out
