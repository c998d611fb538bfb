# Text being rewritten, which can keep track of where each byte came from.

cdef struct Trace:
    # The characters of the caller's text that a byte or a token came from.
    uint32_t start
    uint32_t end


cdef struct TracedText:
    const uint8_t* text  # UTF-8
    size_t length
    const Trace* traces  # by byte; NULL if nobody asks


cdef struct TextBuffer:
    Buffer text
    Buffer traces
    size_t size


cdef inline TracedText part_of(TracedText source, size_t start, size_t end) noexcept nogil:
    return TracedText(source.text + start, end - start, source.traces + (start if source.traces else 0))


cdef inline TracedText content_of(const TextBuffer* out, bint traced) noexcept nogil:
    cdef TracedText source = TracedText(out.text.data, out.size, NULL)
    if traced:
        source.traces = <Trace*>out.traces.data
    return source


cdef inline Trace trace_of(TracedText source) noexcept nogil:
    """The source must not be empty."""
    if source.traces == NULL:
        return Trace(0, 0)
    return Trace(source.traces[0].start, source.traces[source.length - 1].end)


cdef inline bint extend(TextBuffer* out, const uint8_t* text, size_t size, bint traced) noexcept nogil:
    """Here and below, False means that memory ran out."""
    if not reserve(&out.text, out.size + size + PADDING):
        return False
    memcpy(out.text.data + out.size, text, size)
    out.size += size
    return not traced or reserve(&out.traces, out.size * sizeof(Trace))


cdef inline bint copy_traces(TextBuffer* out, TracedText source) noexcept nogil:
    """Gives the source's traces to as many bytes at the end of the buffer."""
    if source.traces == NULL:
        return True
    if not reserve(&out.traces, out.size * sizeof(Trace)):
        return False
    memcpy(<Trace*>out.traces.data + out.size - source.length, source.traces, source.length * sizeof(Trace))
    return True


cdef inline bint append(TextBuffer* out, TracedText source) noexcept nogil:
    return extend(out, source.text, source.length, False) and copy_traces(out, source)


cdef inline bint append_instead(TextBuffer* out, TracedText source, const uint8_t* text, size_t size) noexcept nogil:
    """Appends text that stands for all of `source`."""
    cdef size_t at
    if not extend(out, text, size, source.traces != NULL):
        return False
    if source.traces != NULL:
        for at in range(out.size - size, out.size):
            (<Trace*>out.traces.data)[at] = trace_of(source)
    return True


cdef bint append_aligned(
    TextBuffer* out, TracedText source, size_t* at, uint32_t point, size_t replaced
) noexcept nogil:
    """Appends a character in place of so many from `at` on, with the trace that tokenizers gives it.

    That is the trace of the first that it replaces, or if it replaces none, of the one before.
    """
    cdef uint8_t text[4]
    cdef size_t first = min(at[0] - (at[0] != 0 and replaced == 0), source.length - 1)
    while replaced and at[0] < source.length:
        at[0], replaced = at[0] + character_size(source.text[at[0]]), replaced - 1
    return append_instead(out, part_of(source, first, first + 1), text, write_character(text, point) - text)


cdef bint append_before(TextBuffer* out, TracedText source, const uint8_t* text, size_t size) noexcept nogil:
    """Appends text that stands for nothing, at the start of `source`."""
    cdef Trace trace = trace_of(source)
    trace.end = trace.start
    if source.traces != NULL:
        source = TracedText(NULL, 1, &trace)
    return append_instead(out, source, text, size)


cdef bint trace_first_character(TracedText* source, Buffer* room) noexcept nogil:
    """Gives traces that only tell the first character from the rest."""
    cdef size_t at
    if not reserve(room, source.length * sizeof(Trace)):
        return False
    for at in range(source.length):
        (<Trace*>room.data)[at] = Trace(at >= character_size(source.text[0]), 1)
    source.traces = <Trace*>room.data
    return True


cdef inline void trim_text_buffer(TextBuffer* out) noexcept nogil:
    trim(&out.text)
    trim(&out.traces)


cdef inline void release_text_buffer(TextBuffer* out) noexcept nogil:
    release(&out.text)
    release(&out.traces)


cdef bint trace_characters(
    TracedText* source, const Text* original, Buffer* room, InterruptCheck* interrupt
) noexcept nogil:
    """Gives each byte its character's position. `source` is the UTF-8 form of `original`. It can be interrupted."""
    cdef size_t at = 0, stop, size, i
    cdef uint32_t position = 0, units
    if not reserve(room, (source.length + 4) * sizeof(Trace)):
        return False
    cdef Trace* traces = <Trace*>room.data
    source.traces = traces
    while at < source.length:
        if at and should_stop(interrupt):
            return False
        stop = min(at + 16 * CHECK_STEPS, source.length)
        if original.form == ASCII:
            for position in range(at, stop):
                traces[position] = Trace(position, position + 1)
            at = stop
        while at < stop:
            if at + 8 <= stop and not load64(source.text + at) & 0x8080808080808080ULL:
                for i in range(8):
                    traces[at + i] = Trace(position + i, position + i + 1)
                at += 8
                position += 8
                continue
            size = character_size(source.text[at])
            # Two surrogates in a str make one character here.
            units = 1 + (size == 4 and original.form != UTF8 and unit_at(original, position) < 0x10000)
            for i in range(4):
                traces[at + i] = Trace(position, position + units)
            at += size
            position += units
    return True
