# From decoded bytes to a str or a bytes object. A large one is made in a way that lets other threads run.

cdef enum:
    LARGE_OUTPUT = 8 << 20  # bytes; making less holds the GIL for about one switch interval
    OUTPUT_PART = 1 << 20


cdef dict LOST_BYTES = dict.fromkeys(range(0xDC80, 0xDD00), REPLACEMENT)


cdef inline str part_to_text(const DecodeRules* rules, const uint8_t* data, size_t size, const char* errors):
    if not rules.replaces_each_byte or strcmp(errors, "replace"):
        return PyUnicode_DecodeUTF8(<const char*>data, size, errors)
    try:
        return PyUnicode_DecodeUTF8(<const char*>data, size, NULL)
    except UnicodeDecodeError:
        return PyUnicode_DecodeUTF8(<const char*>data, size, "surrogateescape").translate(LOST_BYTES)


cdef bint is_ascii(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint8_t bits = 0
    cdef size_t start = 0, i
    while start < size and bits < 0x80:
        for i in range(start, min(start + 4096, size)):
            bits |= data[i]
        start += 4096
    return bits < 0x80


cdef str joined_in_turns(list parts):
    """`"".join(parts)`, which would hold the GIL throughout. It empties the list."""
    cdef Py_ssize_t at = sum(map(len, parts))
    cdef str text = PyUnicode_New(at, max([PyUnicode_MAX_CHAR_VALUE(part) for part in parts]))
    while parts:
        part = parts.pop()
        at -= len(part)
        PyUnicode_CopyCharacters(text, at, part, 0, len(part))
        give_way()
    return text


cdef str large_to_text(const DecodeRules* rules, const uint8_t* data, size_t size, const char* errors):
    cdef size_t start = 0, end
    cdef bint ascii_only
    cdef list parts = []
    cdef void* out
    with nogil:
        ascii_only = is_ascii(data, size)
    if ascii_only:
        text = PyUnicode_New(size, 127)
        out = PyUnicode_DATA(text)
        with nogil:
            memcpy(out, data, size)
        return text
    # Any other handler is told where the invalid bytes are, so it must see the whole text.
    cdef const char* part_errors = "strict"
    if strcmp(errors, "replace") == 0:
        part_errors = errors
    try:
        while start < size:
            end = min(start + OUTPUT_PART, size)
            end -= unfinished_size(data, end) if end < size else 0
            parts.append(part_to_text(rules, data + start, end - start, part_errors))
            start = end
            give_way()
    except UnicodeDecodeError:
        parts = None
    return part_to_text(rules, data, size, errors) if parts is None else joined_in_turns(parts)


cdef inline str to_text(const DecodeRules* rules, const uint8_t* data, size_t size, const char* errors):
    if unlikely(size >= LARGE_OUTPUT):
        return large_to_text(rules, data, size, errors)
    return part_to_text(rules, data, size, errors)


cdef inline bytes to_bytes(const uint8_t* data, size_t size):
    if size < LARGE_OUTPUT:
        return PyBytes_FromStringAndSize(<const char*>data, size)
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, size)
    cdef char* out = PyBytes_AS_STRING(copy)
    with nogil:
        memcpy(out, data, size)
    return copy
