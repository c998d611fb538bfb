# Hashing and comparing short byte strings. Every function reads at least 16 bytes, however short the string.

cdef enum:
    KEY_BYTES = 16


cdef struct Key:
    # Up to 16 bytes, filled out with 0xFF. UTF-8 never holds that byte, so a key needs no length.
    uint64_t low
    uint64_t high


# The filling for each length. The last entry, for longer strings, gives a key that no text has.
cdef Key key_filling[KEY_BYTES + 2]
memset(key_filling, 0xFF, sizeof(key_filling))
for _length in range(KEY_BYTES + 1):
    memset(&key_filling[<size_t>_length], 0, _length)


cdef inline Key make_key(const uint8_t* text, size_t length) noexcept nogil:
    cdef const Key* filling = &key_filling[min(length, <size_t>KEY_BYTES + 1)]
    cdef Key key
    key.low = load64(text) | filling.low
    key.high = load64(text + 8) | filling.high
    return key


cdef inline uint64_t mix(uint64_t low, uint64_t high, uint64_t state) noexcept nogil:
    return fold(low ^ 0xF9C0A3FE85C1F7BDULL, high ^ state ^ 0xC1F5FA9BF8C0E3D7ULL)


cdef inline uint64_t hash_bytes(const uint8_t* text, size_t length) noexcept nogil:
    cdef uint64_t state = length
    cdef size_t at = 0
    cdef Key key
    if length <= KEY_BYTES:
        key = make_key(text, length)
        return mix(key.low, key.high, state) * 0x9E3779B97F4A7C15ULL
    while at + 16 < length:
        state = mix(load64(text + at), load64(text + at + 8), state)
        at += 16
    return mix(load64(text + length - 16), load64(text + length - 8), state) * 0x9E3779B97F4A7C15ULL


cdef inline bint same_long_bytes(const uint8_t* a, const uint8_t* b, size_t length) noexcept nogil:
    """For lengths of 16 and more."""
    cdef bint differ = differ16(a, b) | differ16(a + length - 16, b + length - 16)
    cdef size_t at = 16
    while at + 16 < length:
        differ |= differ16(a + at, b + at)
        at += 16
    return not differ
