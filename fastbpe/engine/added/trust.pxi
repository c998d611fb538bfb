# Which characters of a text may become a control token.
#
# Each character has a level of trust, and each added token needs some level. A token matches only where every one of
# its characters has that level.

cdef struct Trust:
    const uint8_t* levels  # by character; NULL if every token matches anywhere
    const uint8_t* needed  # by the token's index
    bint by_trace  # a byte's character is read from its trace, and not found by counting


cdef struct CharacterCursor:
    size_t byte
    size_t character


cdef inline size_t advance(CharacterCursor* cursor, const uint8_t* text, size_t byte) noexcept nogil:
    """Returns the position of the character that starts at a byte, which must not be before the cursor."""
    cdef Text passed = Text(text + cursor.byte, byte - cursor.byte, UTF8)
    cursor.character += count_characters(&passed)
    cursor.byte = byte
    return cursor.character


cdef bint is_trusted(
    const Trust* trust, CharacterCursor* cursor, TracedText source, size_t start, size_t end, int32_t token
) noexcept nogil:
    cdef uint8_t needed = trust.needed[token]
    cdef size_t at, character
    if not needed:
        return True
    character = advance(cursor, source.text, start) - 1
    for at in range(start, end):
        character = source.traces[at].start if trust.by_trace else character + (not is_continuation(source.text[at]))
        # Normalizing can put a space before a token's own text, and then a space from any source stands for it.
        if trust.levels[character] < needed and not (at == start and source.text[at] == c" " and end - start > 1):
            return False
    return True
