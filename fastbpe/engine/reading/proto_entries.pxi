# The loops over all the entries of a SentencePiece model, which its format calls pieces.
# Python reads whatever is not written in the usual way.

def usual_entries(
    bytes data not None, size_t at, list texts not None, bytearray scores not None, bytearray kinds not None
):
    """Appends the entries from `at` on that have a short text, a score and perhaps a type. Returns where it stopped."""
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


def characters_not_in(str text not None, str known not None):
    """`set(text) - set(known)` in order of appearance, without a str for each character."""
    cdef Block seen = zeroed_block(0x110000)
    cdef Py_UCS4 character
    cdef list others = []
    for character in known:
        seen.buffer.data[<uint32_t>character] = True
    for character in text:
        if not seen.buffer.data[<uint32_t>character]:
            seen.buffer.data[<uint32_t>character] = True
            others.append(character)
    return others


cdef int by_priority(const void* a, const void* b) noexcept nogil:
    cdef uint64_t first = <uint64_t>(<const Merge*>a).priority << 32 | (<const Merge*>a).token
    cdef uint64_t second = <uint64_t>(<const Merge*>b).priority << 32 | (<const Merge*>b).token
    return (first > second) - (first < second)


def pack_entries(list texts not None, bytes scores not None, bytes uses not None, dict others not None):
    """For BPE, returns what `compile_vocabulary` takes: the text, lengths, ids, merges and uses.

    A mark becomes a space. `others` has the bytes of the pieces that are not their text, or None to leave one out.
    """
    cdef size_t token, at, start, count = 0, merged = 0, size = len(texts)
    if len(scores) != 4 * size or len(uses) != size:
        raise ValueError("There must be a score and a use for each piece.")
    cdef Block text = new_block(0), lengths = new_block(4 * size), ids = new_block(4 * size)
    cdef Block kept_uses = new_block(size), merges = new_block(sizeof(Merge) * size)
    cdef uint32_t bits
    cdef uint8_t use
    cdef bytes data
    cdef const uint8_t* p
    for token in range(size):
        name, use, start = texts[token], uses[token], text.size
        is_other = token in others
        data = others[token] if is_other else (<str?>name).encode()
        if data is None:
            continue
        require(&text.buffer, start + len(data))
        p, at = data, 0
        while at < <size_t>len(data):
            text.buffer.data[text.size] = p[at]
            if not is_other and p[at] == c" ":
                use = DECODE_ONLY  # no text has a space left in it by the time it is merged
            elif not is_other and p[at] == 0xE2 and decode_character(p + at) == SPACE_MARK:
                text.buffer.data[text.size], at = c" ", at + 2
            text.size, at = text.size + 1, at + 1
        (<uint32_t*>lengths.buffer.data)[count], (<uint32_t*>ids.buffer.data)[count] = text.size - start, token
        kept_uses.buffer.data[count], count = use, count + 1
        if use == ORDINARY and len(name) > 1:
            bits = load32(<const uint8_t*>scores + 4 * token)
            (<Merge*>merges.buffer.data)[merged] = Merge(token, 0, bits if bits >> 31 else 0x7FFF_FFFF - bits)
            merged += 1
    qsort(merges.buffer.data, merged, sizeof(Merge), by_priority)
    lengths.size, ids.size, kept_uses.size, merges.size = 4 * count, 4 * count, count, sizeof(Merge) * merged
    return bytes(text), bytes(lengths), bytes(ids), bytes(merges), bytes(kept_uses)
