# Where a long text can be divided so that its parts, encoded alone, give the ids of the whole.

cdef inline uint32_t character_at(const Text* text, size_t at) noexcept nogil:
    """In unchecked UTF-8, anything broken reads as U+FFFD."""
    if text.form != UTF8:
        return unit_at(text, at)
    cdef uint8_t copy[4]
    cdef size_t i
    for i in range(4):
        copy[i] = text.data[at + i] if at + i < text.length else 0
    return min(decode_character(copy), <uint32_t>0x10FFFF)


cdef inline bint can_divide(const Request* request, uint32_t left, uint32_t right) noexcept nogil:
    cdef uint32_t normalized = right
    if request.normalization == NULL:
        if not request.splitter.always_splits(request.splitter.data, left, right):
            return False
    elif not always_apart(request.normalization, request.splitter, left, &normalized):
        return False
    if request.actions == NULL:
        return True
    if request.specials.strips and classes[left] & SPACE:
        return False
    # A surrogate stands for some other character, which a special token could hold.
    if is_surrogate(left) or test_bit(request.specials.neighbours, neighbour_index(left, normalized)):
        return False
    return not test_bit(request.specials.neighbours, neighbour_index(left, right))


cdef size_t next_division(const Request* request, const Text* text, size_t at, size_t stop) noexcept nogil:
    """The first place after `at` where the text may be divided, or `stop` if there is none before it."""
    cdef uint32_t left = 0, right
    cdef bint started = False
    while at < stop:
        if text.form != UTF8 or not is_continuation(text.data[at]):
            right = character_at(text, at)
            if started and can_divide(request, left, right):
                return at
            left = right
            started = True
            if right < 0x80 and unit_size(text) == 1:
                # Hardly any pattern divides a run of one class.
                at = skip_ascii(text.data, at + 1, stop, classes[right]) - 1
                left = text.data[at] & 0x7F
        at += 1
    return stop


cdef size_t next_distant_division(
    const Request* request, const Text* text, size_t at, InterruptCheck* interrupt
) noexcept nogil:
    """`next_division` up to the end of the text. If the call is interrupted, it returns that end."""
    cdef size_t stop, found
    while at < text.length and not should_stop(interrupt):
        stop = min(at + 64 * CHECK_STEPS, text.length)
        found = next_division(request, text, at, stop)
        if found < stop or stop == text.length:
            return found
        at = stop - 1
    return text.length
