# Merging a piece of any length in linear time, a window at a time.
#
# A sequence of tokens is the true result if each two neighbours, merged alone, stay those two;
# and that holds for neighbours in the result for any text. So each window starts at the last
# token kept from the one before, and must give that token again. If it does not, the windows
# were too small, and larger ones are tried, up to the whole piece.

cdef enum:
    FIRST_WINDOW = 2048
    # Results other than a count. -1 means that memory ran out.
    WINDOW_DISAGREES = -2
    WINDOWS_STOPPED = -3


cdef Py_ssize_t merge_in_windows(
    const Tables* tables, Buffer* scratch, const uint8_t* text, size_t length, size_t window, uint32_t* symbols,
    InterruptCheck* interrupt
) noexcept nogil:
    # `start` is where symbols[count] starts: the token that the next window must give first.
    cdef size_t start = 0, count = 0, advance = 0, added = 0, size, trusted, at, first
    cdef const Node* nodes
    while True:
        size = min(window, length - start)
        if start and start + size < length and memcmp(text + start - advance, text + start, size) == 0:
            # The same bytes as the last window, as in a long run of one character.
            if symbols[count] != symbols[count - added]:
                return WINDOW_DISAGREES
            memcpy(symbols + count + 1, symbols + count + 1 - added, added * sizeof(uint32_t))
            count += added
            start += advance
            continue

        if start and should_stop(interrupt):
            return WINDOWS_STOPPED
        nodes = heap_merge(tables, scratch, text + start, size)
        if nodes == NULL:
            return -1
        if start and nodes[0].symbol != symbols[count]:
            return WINDOW_DISAGREES
        # Tokens near the window's end are likely to change with the text after it.
        trusted = size if start + size == length else size - size // 8
        at = 0
        first = count
        symbols[count] = nodes[0].symbol
        while nodes[at].next < size and nodes[nodes[at].next].next <= trusted:
            at = nodes[at].next
            count += 1
            symbols[count] = nodes[at].symbol
        if trusted == size:
            return count + 1
        if at < size // 2:
            return WINDOW_DISAGREES
        advance = at
        added = count - first
        start += advance


cdef inline bint is_dropped(const Tables* tables, uint8_t byte) noexcept nogil:
    return tables.drops_bytes and tables.ids[byte] == NO_ID


cdef inline bint loses_bytes(const Tables* tables, const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t at
    cdef bint loses = False
    if tables.drops_bytes:
        for at in range(length):
            loses |= is_dropped(tables, text[at])
    return loses


cdef Py_ssize_t merge_long(
    const Tables* tables, Buffer* scratch, const uint8_t* text, size_t length, size_t window, uint32_t* symbols,
    InterruptCheck* interrupt
) noexcept nogil:
    """Writes the symbols for any bytes. Returns their number, or one of the results above."""
    cdef Buffer kept = Buffer(NULL, 0)
    cdef size_t at, size = 0
    cdef Py_ssize_t count = WINDOW_DISAGREES
    if loses_bytes(tables, text, length):
        if not reserve(&kept, length):
            return -1
        for at in range(length):
            kept.data[size] = text[at]
            size += not is_dropped(tables, text[at])
        text, length = kept.data, size
    while count == WINDOW_DISAGREES:
        count = merge_in_windows(tables, scratch, text, length, window, symbols, interrupt) if length else 0
        window *= 8
    release(&kept)
    return count
