# Where each token lies in the caller's text.

cdef struct Layout:
    const uint32_t* ids
    size_t count
    const uint32_t* gaps  # the start and end of each stretch that the pattern skipped, and then NO_ID
    int64_t* spans


cdef void find_byte_spans(const Request* request, const uint8_t* text, size_t size, Layout layout) noexcept nogil:
    cdef const uint32_t* gaps = layout.gaps
    cdef int64_t* spans = layout.spans
    cdef Match special = Match(size, size, -1)
    cdef size_t i, at = 0
    if request.actions != NULL:
        special = find_special(request.specials, request.actions, text, 0, size, NULL)
    for i in range(layout.count):
        while unlikely(at == gaps[0]) and gaps[0] != NO_ID:
            at = gaps[1]
            gaps += 2
        spans[2 * i] = at
        if unlikely(at == special.start):
            # Found again, since one id can stand for several texts.
            at = special.end
            special = find_special(request.specials, request.actions, text, at, size, NULL)
        else:
            at += spell(request.tables, request.specials, layout.ids[i]).length
        spans[2 * i + 1] = at


cdef void count_in_characters(const Text* text, const uint8_t* utf8, int64_t* spans, size_t count) noexcept nogil:
    """Widens spans of bytes to the characters that they touch."""
    cdef size_t i, byte = 0, unit = 0, size, units
    for i in range(2 * count):
        while byte < spans[i]:
            size = character_size(utf8[byte])
            # Two surrogates in the str make one character.
            units = 1 + (size == 4 and unit_at(text, unit) < 0x10000)
            if byte + size > spans[i]:
                spans[i] = unit + (units if i % 2 else 0)
                break
            byte += size
            unit += units
        else:
            spans[i] = unit


cdef void find_spans(const Request* request, const Text* text, uint8_t* scratch, Layout layout) noexcept nogil:
    if text.form == ASCII:
        find_byte_spans(request, text.data, text.length, layout)
    else:
        find_byte_spans(request, scratch, transcode(request.kernel, text, scratch) - scratch, layout)
        count_in_characters(text, scratch, layout.spans, layout.count)


def encode_with_spans(Engine engine not None, string, allowed_special):
    """Returns uint32 ids, and for each the int64 start and end of the characters that it touches."""
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Request request = engine.request_for(policy)
    cdef Text text
    cdef list skipped = []
    require_str(string, &text)
    cdef Block ids = encode_to_block(engine, policy, string, skipped)
    cdef size_t count = ids.size // sizeof(uint32_t)
    cdef Block spans = new_block(2 * count * sizeof(int64_t)), gaps = uint32_block([*skipped, NO_ID])
    cdef Block scratch = new_block(0 if text.form == ASCII else most_bytes(&text) + PADDING)
    cdef Layout layout = Layout(
        <uint32_t*>ids.buffer.data, count, <uint32_t*>gaps.buffer.data, <int64_t*>spans.buffer.data
    )
    if text.length <= SHORT_TEXT:
        find_spans(&request, &text, scratch.buffer.data, layout)
    else:
        with nogil:
            find_spans(&request, &text, scratch.buffer.data, layout)
    return ids, spans
