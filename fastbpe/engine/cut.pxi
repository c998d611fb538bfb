# Places inside a piece that no token spans. No merge can cross one, so the parts on each side are
# encoded alone. Parts repeat where whole sentences of Chinese or Japanese do not, so they cache.

cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return <int8_t>byte < -64


cdef inline size_t character_size(uint8_t lead) noexcept nogil:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


cdef inline uint32_t character_bytes(const uint8_t* text, size_t size) noexcept nogil:
    return load32(text) & <uint32_t>((<uint64_t>1 << 8 * size) - 1)


cdef inline size_t joined_index(uint32_t left, uint32_t right) noexcept nogil:
    return (<uint64_t>left << 32 | right) * 0x9E3779B97F4A7C15ULL >> (64 - JOINED_BITS)


cdef inline size_t test_bit(const uint8_t* bits, size_t index) noexcept nogil:
    return load64(bits + (index >> 6) * 8) >> (index & 63) & 1


cdef inline void set_bit(uint8_t* bits, size_t index) noexcept nogil:
    bits[index >> 3] |= 1 << (index & 7)


cdef void note_joins(Tables* tables, const uint8_t* token, size_t length) noexcept nogil:
    """Records each place in a token that could lie between two characters of a text."""
    cdef size_t at, previous = 0, size
    for at in range(1, length):
        if is_continuation(token[at]):
            continue
        size = character_size(token[at])
        if (
            not is_continuation(token[previous])
            and previous + character_size(token[previous]) == at
            and at + size <= length
        ):
            set_bit(
                tables.joined_characters,
                joined_index(character_bytes(token + previous, at - previous), character_bytes(token + at, size)),
            )
        else:
            set_bit(tables.joined_bytes, load16(token + at - 1))
        previous = at


cdef inline size_t is_joined(
    const Tables* tables, uint32_t left, uint32_t right, const uint8_t* place
) noexcept nogil:
    """1 if a token may span `place`, between these two characters. A false 1 only costs a cut."""
    return test_bit(tables.joined_characters, joined_index(left, right)) | test_bit(
        tables.joined_bytes, load16(place - 1)
    )
