/* The operations of vector.h for any CPU, in the vector extensions of GCC and Clang. */

typedef uint32_t fb_u32x4 __attribute__((vector_size(16), aligned(1), may_alias));

FB_INLINE void fb_copy16(void *to, const void *from) { *(fb_u32x4 *)to = *(const fb_u32x4 *)from; }

/* Copies 16 bytes and clears the last. */
FB_INLINE void fb_copy15(void *to, const void *from) {
    *(fb_u32x4 *)to = *(const fb_u32x4 *)from & (fb_u32x4){~0u, ~0u, ~0u, 0xFFFFFF};
}

FB_INLINE int fb_differ16(const void *a, const void *b) {
    const char *p = a, *q = b;
    return ((fb_load64(p) ^ fb_load64(q)) | (fb_load64(p + 8) ^ fb_load64(q + 8))) != 0;
}

typedef uint8_t fb_u8x16 __attribute__((vector_size(16), aligned(1), may_alias));

/* Copies the inside of a JSON string up to a quote, a backslash, a control character or `end`, and returns
 * how many bytes that was. It may write up to 16 bytes more. */
FB_INLINE size_t fb_copy_json_text(uint8_t *out, const uint8_t *text, const uint8_t *end) {
    size_t at = 0, size = end - text;
    for (; at + 16 <= size; at += 16) {
        fb_u8x16 bytes = *(const fb_u8x16 *)(text + at);
        fb_u8x16 found = (fb_u8x16)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        *(fb_u8x16 *)(out + at) = bytes;
        uint64_t low = fb_load64(&found), high = fb_load64((const char *)&found + 8);
        if (low | high) return at + (low ? fb_trailing_zeros(low) : 64 + fb_trailing_zeros(high)) / 8;
    }
    for (; at < size && text[at] != '"' && text[at] != '\\' && text[at] >= ' '; at++) out[at] = text[at];
    return at;
}

/* A bit for each of 16 bytes that is not 0. */
FB_INLINE uint32_t fb_nonzero_bits(const void *bytes) {
    fb_u8x16 found = (fb_u8x16)(*(const fb_u8x16 *)bytes != 0);
    found &= (fb_u8x16){1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint64_t ones = 0x0101010101010101, low = fb_load64(&found), high = fb_load64((const char *)&found + 8);
    return low * ones >> 56 | high * ones >> 56 << 8;
}

/* Copies 16 bytes, perhaps in lower case and with spaces for tabs and newlines. Returns how many of the first
 * are printable ASCII, tabs or newlines, and have ASCII after them. */
FB_INLINE size_t fb_map_ascii(uint8_t *out, const uint8_t *text, int lowers, int blanks) {
    fb_u8x16 bytes = *(const fb_u8x16 *)text, next = *(const fb_u8x16 *)(text + 1);
    fb_u8x16 breaks = (fb_u8x16)((fb_u8x16)(bytes - 9) < 2), upper = (fb_u8x16)((fb_u8x16)(bytes - 'A') < 26);
    fb_u8x16 others = ((fb_u8x16)((fb_u8x16)(bytes - ' ') > 0x5E) & ~breaks) | (next & 0x80);
    breaks &= (uint8_t)-blanks;
    *(fb_u8x16 *)out = ((bytes | (upper & (uint8_t)(lowers << 5))) & ~breaks) | (breaks & ' ');
    uint32_t stops = fb_nonzero_bits(&others);
    return fb_unlikely(stops) ? fb_trailing_zeros(stops) : 16;
}

/* The piece cache's hash: a weighted sum of a key's 16-bit words, which vector code does well. */
FB_INLINE uint32_t fb_hash_key(uint64_t low, uint64_t high) {
    static const int16_t weights[8] = {FB_KEY_WEIGHTS};
    uint32_t sum = 0;
    for (int i = 0; i < 8; i++) sum += (int16_t)((i < 4 ? low : high) >> 16 * (i % 4)) * weights[i];
    return sum * FB_KEY_MIXER;
}

/* The least of `count` values, a multiple of 16. Each must lie in [2^29, 2^30). */
FB_INLINE uint32_t fb_least(const uint32_t *values, size_t count) {
    uint32_t least = values[0];
    for (size_t i = 0; i < count; i++) least = values[i] < least ? values[i] : least;
    return least;
}
