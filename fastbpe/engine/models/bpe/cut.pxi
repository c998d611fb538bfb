# Places inside a piece that no token spans. No merge can cross one, so the parts on each side are
# encoded alone. Parts repeat where whole sentences of Chinese or Japanese do not, so they cache.

cdef enum:
    BROKEN_JOIN = 1  # beside a character that the token has only a part of
    RARE_JOIN = 2  # between two kinds of character that few tokens join


cdef inline size_t joined_index(const uint8_t* pair, size_t size) noexcept nogil:
    """For two characters, of `size` bytes together."""
    return (load64(pair) << 64 - 8 * size) * 0x9E3779B97F4A7C15ULL >> 64 - JOINED_BITS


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
            set_bit(tables.joined_characters, joined_index(token + previous, at + size - previous))
        else:
            tables.joined_bytes[load16(token + at - 1)] |= BROKEN_JOIN
        previous = at


cdef void note_kinds(Tables* tables, const uint8_t* token, size_t length) noexcept nogil:
    """Records which kinds of character stand side by side in a token, which must be UTF-8."""
    cdef size_t at = character_size(token[0]), left = kind_of(decode_character(token)), right
    while at < length:
        right = kind_of(decode_character(token + at))
        tables.header.joined_kinds[left] |= 1 << right
        if not usual_followers(left) >> right & 1:
            tables.joined_bytes[load16(token + at - 1)] |= RARE_JOIN
        left = right
        at += character_size(token[at])


cdef inline size_t can_cut(const Tables* tables, const uint8_t* place, size_t before, size_t after) noexcept nogil:
    """1 if no token spans a place between characters of these sizes. A false 0 only costs a cut."""
    cdef size_t joined = test_bit(tables.joined_characters, joined_index(place - before, before + after))
    return (joined | tables.joined_bytes[load16(place - 1)] & BROKEN_JOIN) == 0


cdef inline size_t find_cuts(
    const Tables* shared, const uint8_t* text, size_t at, size_t stop, uint32_t* cuts
) noexcept nogil:
    """Writes the cuts between the characters that start in text[at:stop], and returns how many."""
    cdef Tables tables = shared[0]
    cdef size_t before = character_size(text[at]), after, count = 0
    at += before
    while at < stop:
        # With the sizes known, no step waits for the one before.
        while before == 3 and at < stop and text[at] >> 4 == 0xE:
            cuts[count] = at
            count += can_cut(&tables, text + at, 3, 3)
            at += 3
        if at < stop:
            after = character_size(text[at])
            cuts[count] = at
            count += can_cut(&tables, text + at, before, after)
            at += after
            before = after
    return count
