# Text being rewritten, which can keep track of where each byte came from.

cdef struct Origin:
    # A stretch of the caller's text.
    uint32_t start
    uint32_t end


cdef struct Source:
    const uint8_t* text  # UTF-8
    size_t length
    const Origin* origins  # by byte; NULL if nobody asks


cdef struct Draft:
    Buffer text
    Buffer origins
    size_t size


cdef inline Source part_of(Source source, size_t start, size_t end) noexcept nogil:
    return Source(source.text + start, end - start, source.origins + (start if source.origins else 0))


cdef inline Source content_of(const Draft* draft, bint traced) noexcept nogil:
    cdef Source source = Source(draft.text.data, draft.size, NULL)
    if traced:
        source.origins = <Origin*>draft.origins.data
    return source


cdef inline Origin origin_of(Source source) noexcept nogil:
    """The source must not be empty."""
    if source.origins == NULL:
        return Origin(0, 0)
    return Origin(source.origins[0].start, source.origins[source.length - 1].end)


cdef inline bint extend(Draft* draft, const uint8_t* text, size_t size, bint traced) noexcept nogil:
    """Here and below, False means that memory ran out."""
    if not reserve(&draft.text, draft.size + size + PADDING):
        return False
    memcpy(draft.text.data + draft.size, text, size)
    draft.size += size
    return not traced or reserve(&draft.origins, draft.size * sizeof(Origin))


cdef inline bint append(Draft* draft, Source source) noexcept nogil:
    if not extend(draft, source.text, source.length, source.origins != NULL):
        return False
    if source.origins != NULL:
        memcpy(<Origin*>draft.origins.data + draft.size - source.length, source.origins, source.length * sizeof(Origin))
    return True


cdef bint append_instead(Draft* draft, Source source, const uint8_t* text, size_t size) noexcept nogil:
    """Appends text that stands for all of `source`."""
    cdef size_t at
    if not extend(draft, text, size, source.origins != NULL):
        return False
    for at in range(draft.size - size, draft.size if source.origins else 0):
        (<Origin*>draft.origins.data)[at] = origin_of(source)
    return True


cdef bint append_space_before(Draft* draft, Source source) noexcept nogil:
    """A space that stands for nothing."""
    cdef Origin origin = origin_of(source)
    origin.end = origin.start
    if source.origins != NULL:
        source = Source(NULL, 1, &origin)
    return append_instead(draft, source, b" ", 1)


cdef inline void trim_draft(Draft* draft) noexcept nogil:
    trim(&draft.text)
    trim(&draft.origins)


cdef inline void release_draft(Draft* draft) noexcept nogil:
    release(&draft.text)
    release(&draft.origins)
