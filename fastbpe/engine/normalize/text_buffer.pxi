# Text being rewritten, which can keep track of where each byte came from.

cdef struct Origin:
    # A range of the caller's text.
    uint32_t start
    uint32_t end


cdef struct TracedText:
    const uint8_t* text  # UTF-8
    size_t length
    const Origin* origins  # by byte; NULL if nobody asks


cdef struct TextBuffer:
    Buffer text
    Buffer origins
    size_t size


cdef inline TracedText part_of(TracedText source, size_t start, size_t end) noexcept nogil:
    return TracedText(source.text + start, end - start, source.origins + (start if source.origins else 0))


cdef inline TracedText content_of(const TextBuffer* out, bint traced) noexcept nogil:
    cdef TracedText source = TracedText(out.text.data, out.size, NULL)
    if traced:
        source.origins = <Origin*>out.origins.data
    return source


cdef inline Origin origin_of(TracedText source) noexcept nogil:
    """The source must not be empty."""
    if source.origins == NULL:
        return Origin(0, 0)
    return Origin(source.origins[0].start, source.origins[source.length - 1].end)


cdef inline bint extend(TextBuffer* out, const uint8_t* text, size_t size, bint traced) noexcept nogil:
    """Here and below, False means that memory ran out."""
    if not reserve(&out.text, out.size + size + PADDING):
        return False
    memcpy(out.text.data + out.size, text, size)
    out.size += size
    return not traced or reserve(&out.origins, out.size * sizeof(Origin))


cdef inline bint append(TextBuffer* out, TracedText source) noexcept nogil:
    if not extend(out, source.text, source.length, source.origins != NULL):
        return False
    if source.origins != NULL:
        memcpy(<Origin*>out.origins.data + out.size - source.length, source.origins, source.length * sizeof(Origin))
    return True


cdef inline bint append_instead(TextBuffer* out, TracedText source, const uint8_t* text, size_t size) noexcept nogil:
    """Appends text that stands for all of `source`."""
    cdef size_t at
    if not extend(out, text, size, source.origins != NULL):
        return False
    if source.origins != NULL:
        for at in range(out.size - size, out.size):
            (<Origin*>out.origins.data)[at] = origin_of(source)
    return True


cdef bint append_aligned(
    TextBuffer* out, TracedText source, size_t* at, uint32_t point, size_t replaced
) noexcept nogil:
    """Appends a character in place of so many from `at` on, with the origin that tokenizers gives it.

    That is the origin of the first that it replaces, or if it replaces none, of the one before.
    """
    cdef uint8_t text[4]
    cdef size_t first = min(at[0] - (at[0] != 0 and replaced == 0), source.length - 1)
    while replaced and at[0] < source.length:
        at[0], replaced = at[0] + character_size(source.text[at[0]]), replaced - 1
    return append_instead(out, part_of(source, first, first + 1), text, write_character(text, point) - text)


cdef bint append_before(TextBuffer* out, TracedText source, const uint8_t* text, size_t size) noexcept nogil:
    """Appends text that stands for nothing, at the start of `source`."""
    cdef Origin origin = origin_of(source)
    origin.end = origin.start
    if source.origins != NULL:
        source = TracedText(NULL, 1, &origin)
    return append_instead(out, source, text, size)


cdef bint trace_first_character(TracedText* source, Buffer* room) noexcept nogil:
    """Gives origins that only tell the first character from the rest."""
    cdef size_t at
    if not reserve(room, source.length * sizeof(Origin)):
        return False
    for at in range(source.length):
        (<Origin*>room.data)[at] = Origin(at >= character_size(source.text[0]), 1)
    source.origins = <Origin*>room.data
    return True


cdef inline void trim_text_buffer(TextBuffer* out) noexcept nogil:
    trim(&out.text)
    trim(&out.origins)


cdef inline void release_text_buffer(TextBuffer* out) noexcept nogil:
    release(&out.text)
    release(&out.origins)
