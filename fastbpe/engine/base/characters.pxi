# Single characters in UTF-8.

cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return <int8_t>byte < -64


cdef inline size_t character_size(uint8_t lead) noexcept nogil:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


cdef inline uint32_t decode_character(const uint8_t* p) noexcept nogil:
    if p[0] < 0x80:
        return p[0]
    if p[0] < 0xE0:
        return (p[0] & 0x1F) << 6 | p[1] & 0x3F
    if p[0] < 0xF0:
        return (p[0] & 0x0F) << 12 | (p[1] & 0x3F) << 6 | p[2] & 0x3F
    return (p[0] & 0x07) << 18 | (p[1] & 0x3F) << 12 | (p[2] & 0x3F) << 6 | p[3] & 0x3F


cdef inline uint8_t* write_character(uint8_t* out, uint32_t point) noexcept nogil:
    if point < 0x80:
        out[0] = point
        return out + 1
    cdef size_t size = 2 + (point >= 0x800) + (point >= 0x10000), i
    for i in range(size - 1, 0, -1):
        out[i] = 0x80 | point & 0x3F
        point >>= 6
    out[0] = <uint8_t>(0xFF00 >> size) | point
    return out + size


cdef inline size_t previous_character(const uint8_t* text, size_t at) noexcept nogil:
    at -= 1
    while is_continuation(text[at]):
        at -= 1
    return at


cdef inline bint is_surrogate(uint32_t point) noexcept nogil:
    return point >> 11 == 0xD800 >> 11


cdef inline bint is_white_space(const uint8_t* character) noexcept nogil:
    return classes[decode_character(character)] & SPACE


cdef inline size_t kind_of(uint32_t point) noexcept nogil:
    cdef uint8_t flags = classes[point]
    if flags & (LETTER | MARK):
        return KIND_LETTER
    if flags & SPACE:
        return KIND_BLANK if point == c" " else KIND_SPACE
    return KIND_DIGIT if flags & DIGIT else KIND_OTHER


cdef inline uint8_t usual_followers(size_t kind) noexcept nogil:
    """A bit for each kind that follows this one in many tokens of most vocabularies."""
    return 0xFF if kind == KIND_BLANK else 1 << kind


cdef inline size_t unfinished_size(const uint8_t* text, size_t size) noexcept nogil:
    """How many of the last bytes could still become a character: 0 to 3."""
    cdef size_t held = 1
    while held <= min(size, <size_t>3) and is_continuation(text[size - held]):
        held += 1
    if held > min(size, <size_t>3):
        return 0
    cdef uint8_t lead = text[size - held]
    if not 0xC2 <= lead <= 0xF4 or held >= character_size(lead):
        return 0
    cdef uint8_t lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    cdef uint8_t highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    return held if held == 1 or lowest <= text[size - held + 1] <= highest else 0
