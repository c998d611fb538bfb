# The pieces of a SentencePiece model, read quickly. Python reads whatever is not written in the usual way.

def usual_pieces(bytes data not None, size_t at, list texts not None, bytearray scores not None, bytearray kinds not None):
    """Appends the pieces from `at` on that have a short text, a score and perhaps a type. Returns where it stopped."""
    cdef const uint8_t* p
    cdef size_t size = len(data), length, start = len(texts), most = max(<size_t>MAX_ROWS + 1, start) - start, count = 0
    cdef Block found = new_block(0), found_kinds = new_block(0)
    while at + 9 <= size and count < most:
        p = <const uint8_t*>data + at
        length = p[3]
        if p[0] != 0x0A or p[1] >= 0x80 or p[2] != 0x0A or not length or at + 2 + p[1] > size:
            break
        if (p[1] != length + 7 and p[1] != length + 9) or p[4 + length] != 0x15:
            break
        if p[1] == length + 9 and (p[9 + length] != 0x18 or not 1 <= p[10 + length] <= 6):
            break
        try:
            texts.append(PyUnicode_DecodeUTF8(<const char*>p + 4, length, NULL))
        except UnicodeDecodeError:
            break
        require(&found.buffer, 4 * count + 4)
        require(&found_kinds.buffer, count + 1)
        memcpy(found.buffer.data + 4 * count, p + 5 + length, 4)
        found_kinds.buffer.data[count] = p[10 + length] if p[1] == length + 9 else 1
        at, count = at + 2 + p[1], count + 1
    scores.extend(found.buffer.data[:4 * count])
    kinds.extend(found_kinds.buffer.data[:count])
    return at
