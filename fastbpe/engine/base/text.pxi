# Users' text, in the forms it comes in, copied to UTF-8 in our own memory. Working on a copy
# means that no vector load passes the end of a caller's buffer, and that a buffer changed by
# another thread cannot turn invalid after it was checked.

cdef enum:
    # A str has code units of 1, 2 or 4 bytes, and those numbers are forms too.
    ASCII = 0
    UTF8 = 3
    REPLACEMENT = 0xFFFD


cdef struct Text:
    const uint8_t* data
    size_t length  # in code units
    int form


cdef inline int text_of_str(string, Text* text) except -1:
    PyUnicode_READY(string)
    text.data = <const uint8_t*>PyUnicode_DATA(string)
    text.length = PyUnicode_GET_LENGTH(string)
    text.form = ASCII if PyUnicode_IS_ASCII(string) else PyUnicode_KIND(string)
    return 0


cdef inline int require_str(string, Text* text) except -1:
    if not isinstance(string, str):
        raise TypeError(f"The text must be str, not {type(string).__name__}.")
    return text_of_str(string, text)


cdef inline int text_of_object(source, Text* text, Py_ssize_t document) except -1:
    """`document` is for the error: its index in a batch, or -1."""
    if isinstance(source, str):
        return text_of_str(source, text)
    if not isinstance(source, bytes):
        name = "The text" if document < 0 else f"Document {document}"
        hint = " For pairs, pass two lists to model_inputs." if isinstance(source, tuple) else ""
        raise TypeError(f"{name} must be str or bytes, not {type(source).__name__}.{hint}")
    text[0] = Text(<const uint8_t*>PyBytes_AS_STRING(source), PyBytes_GET_SIZE(source), UTF8)
    return 0


cdef inline size_t unit_size(const Text* text) noexcept nogil:
    return text.form if text.form == 2 or text.form == 4 else 1


cdef inline Text slice_text(const Text* text, size_t start, size_t end) noexcept nogil:
    return Text(text.data + start * unit_size(text), end - start, text.form)


cdef inline size_t most_bytes(const Text* text) noexcept nogil:
    return text.length * (1 if text.form == ASCII or text.form == UTF8 else min(text.form + 1, 4))


cdef inline uint32_t unit_at(const Text* text, size_t at) noexcept nogil:
    if text.form == 2:
        return (<const uint16_t*>text.data)[at]
    if text.form == 4:
        return (<const uint32_t*>text.data)[at]
    return text.data[at]


cdef uint8_t* transcode(const Kernel* kernel, const Text* text, uint8_t* out) noexcept nogil:
    """As tiktoken does, joins surrogate pairs and turns lone surrogates into U+FFFD."""
    cdef size_t at = 0, stop
    cdef uint32_t point
    while at < text.length:
        if kernel.transcode:
            at += kernel.transcode(text.data + at * text.form, text.form, text.length - at, &out)
        stop = min(at + 16, text.length)
        while at < stop:
            point = unit_at(text, at)
            at += 1
            if unlikely(is_surrogate(point)):
                if point < 0xDC00 and at < text.length and unit_at(text, at) >> 10 == 0xDC00 >> 10:
                    point = 0x10000 + ((point & 0x3FF) << 10 | unit_at(text, at) & 0x3FF)
                    at += 1
                else:
                    point = REPLACEMENT
            out = write_character(out, point)
    return out


cdef inline Py_ssize_t copy_text(const Kernel* kernel, const Text* text, uint8_t* out) noexcept nogil:
    """Returns the bytes written, or -1 for invalid UTF-8. The three bytes before `out` are read."""
    if text.form != ASCII and text.form != UTF8:
        return transcode(kernel, text, out) - out
    memcpy(out, text.data, text.length)
    out[text.length] = 0
    return <Py_ssize_t>text.length if text.form == ASCII or is_utf8(out, text.length) else -1


cdef bint is_valid_utf8(const uint8_t* text, size_t size) noexcept nogil:
    """For memory that has no room around it. The check looks three bytes back, so it runs on a copy."""
    cdef uint8_t copy[3 + 4096 + 1]
    cdef size_t at = 0, count
    memset(copy, 0, 3)
    while at < size:
        count = min(size - at, <size_t>4096)
        count -= unfinished_size(text + at, count) if at + count < size else 0
        memcpy(copy + 3, text + at, count)
        copy[3 + count] = 0
        if not is_utf8(copy + 3, count):
            return False
        at += count
    return True


cdef bint is_utf8_bytes(bytes data):
    return is_valid_utf8(data, len(data))


cdef size_t count_characters(const Text* text) noexcept nogil:
    cdef size_t at, count = text.length
    if text.form == UTF8:
        for at in range(text.length):
            count -= is_continuation(text.data[at])
    return count


cdef size_t utf8_size(const Text* text) noexcept nogil:
    cdef size_t at, size = text.length
    cdef uint32_t point
    if text.form != ASCII and text.form != UTF8:
        for at in range(text.length):
            point = unit_at(text, at)
            size += (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    return size
