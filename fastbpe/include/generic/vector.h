/* 16-byte operations that every CPU of a family has, so they need no dispatch. */
#ifndef FB_VECTOR_H
#define FB_VECTOR_H

#include "platform.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint32_t fb_u32x4 __attribute__((vector_size(16), aligned(1), may_alias));

FB_INLINE void fb_copy16(void *to, const void *from) { *(fb_u32x4 *)to = *(const fb_u32x4 *)from; }

/* Copies 16 bytes and clears the last. */
FB_INLINE void fb_copy15(void *to, const void *from) {
    *(fb_u32x4 *)to = *(const fb_u32x4 *)from & (fb_u32x4){~0u, ~0u, ~0u, 0xFFFFFF};
}

FB_INLINE int fb_differ16(const void *a, const void *b) {
#ifdef __SSE2__
    __m128i equal = _mm_cmpeq_epi8(_mm_loadu_si128(a), _mm_loadu_si128(b));
    return (unsigned)_mm_movemask_epi8(equal) < 0xFFFF;
#else
    const char *p = a, *q = b;
    return ((fb_load64(p) ^ fb_load64(q)) | (fb_load64(p + 8) ^ fb_load64(q + 8))) != 0;
#endif
}

typedef uint8_t fb_u8x16 __attribute__((vector_size(16), aligned(1), may_alias));

/* Up to four ways for a string to start: a byte, and then a byte that must match under a mask. */
typedef struct {
    int count;
    uint8_t first[4], second[4], mask[4];
} fb_openings;

/* Hurries from `at` to the first opening, or to within 16 bytes of `end`. It reads nothing past `end`. */
FB_INLINE size_t fb_find_opening(const fb_openings *o, const uint8_t *text, size_t at, size_t end) {
    for (; at + 17 <= end; at += 16) {
        fb_u8x16 first = *(const fb_u8x16 *)(text + at), second = *(const fb_u8x16 *)(text + at + 1), found = {0};
        for (int i = 0; i < 4; i++)
            found |= (fb_u8x16)((first == o->first[i]) & ((second & o->mask[i]) == o->second[i]));
        uint64_t low = fb_load64(&found), high = fb_load64((const char *)&found + 8);
        if (low | high) return at + (low ? __builtin_ctzll(low) : 64 + __builtin_ctzll(high)) / 8;
    }
    return at;
}

/* Copies the inside of a JSON string up to a quote, a backslash, a control character or `end`, and returns
 * how many bytes that was. It may write up to 16 bytes more. */
FB_INLINE size_t fb_copy_json_text(uint8_t *out, const uint8_t *text, const uint8_t *end) {
    size_t at = 0, size = end - text;
    for (; at + 16 <= size; at += 16) {
        fb_u8x16 bytes = *(const fb_u8x16 *)(text + at);
        fb_u8x16 found = (fb_u8x16)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        *(fb_u8x16 *)(out + at) = bytes;
#ifdef __SSE2__
        unsigned mask = _mm_movemask_epi8((__m128i)found);
        if (mask) return at + __builtin_ctz(mask);
#else
        uint64_t low = fb_load64(&found), high = fb_load64((const char *)&found + 8);
        if (low | high) return at + (low ? __builtin_ctzll(low) : 64 + __builtin_ctzll(high)) / 8;
#endif
    }
    for (; at < size && text[at] != '"' && text[at] != '\\' && text[at] >= ' '; at++) out[at] = text[at];
    return at;
}

/* A bit for each of 16 bytes that is not 0. */
FB_INLINE uint32_t fb_nonzero_bits(const void *bytes) {
    fb_u8x16 found = (fb_u8x16)(*(const fb_u8x16 *)bytes != 0);
#ifdef __SSE2__
    return _mm_movemask_epi8((__m128i)found);
#else
    found &= (fb_u8x16){1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint64_t ones = 0x0101010101010101, low = fb_load64(&found), high = fb_load64((const char *)&found + 8);
    return low * ones >> 56 | high * ones >> 56 << 8;
#endif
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
    return fb_unlikely(stops) ? __builtin_ctz(stops) : 16;
}

#define FB_KEY_WEIGHTS 30637, -24611, 19451, 27449, -31729, 22853, -17981, 25919
#define FB_KEY_MIXER 0x9E3779B1

/* The piece cache's hash: a weighted sum of a key's 16-bit words, which vector code does well. */
FB_INLINE uint32_t fb_hash_key(uint64_t low, uint64_t high) {
#ifdef __SSE2__
    __m128i sums = _mm_madd_epi16(_mm_set_epi64x(high, low), _mm_setr_epi16(FB_KEY_WEIGHTS));
    sums = _mm_add_epi32(sums, _mm_shuffle_epi32(sums, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 0xB1))) * FB_KEY_MIXER;
#else
    static const int16_t weights[8] = {FB_KEY_WEIGHTS};
    uint32_t sum = 0;
    for (int i = 0; i < 8; i++) sum += (int16_t)((i < 4 ? low : high) >> 16 * (i % 4)) * weights[i];
    return sum * FB_KEY_MIXER;
#endif
}

/* The least of `count` values, a multiple of 16. Each must lie in [2^29, 2^30): such bit patterns
 * are normal floats in the same order, and SSE2 has a float minimum but no 32-bit integer one. */
FB_INLINE uint32_t fb_least(const uint32_t *values, size_t count) {
#ifdef __SSE2__
    const float *p = (const float *)values;
    __m128 least = _mm_loadu_ps(p);
    for (size_t i = 0; i < count; i += 16) {
        __m128 low = _mm_min_ps(i ? _mm_min_ps(least, _mm_loadu_ps(p + i)) : least, _mm_loadu_ps(p + i + 4));
        least = _mm_min_ps(low, _mm_min_ps(_mm_loadu_ps(p + i + 8), _mm_loadu_ps(p + i + 12)));
    }
    least = _mm_min_ps(least, _mm_movehl_ps(least, least));
    least = _mm_min_ss(least, _mm_shuffle_ps(least, least, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_castps_si128(least));
#else
    uint32_t least = values[0];
    for (size_t i = 0; i < count; i++) least = values[i] < least ? values[i] : least;
    return least;
#endif
}

/* Checks the bytes from `start` up to `end`, looking three bytes back. Free of branches, so that the compiler
 * turns it into vector code. */
FB_INLINE uint8_t fb_utf8_errors(const uint8_t *start, const uint8_t *end) {
    uint8_t wrong = 0;
    for (const uint8_t *p = start; p < end; p++) {
        uint8_t byte = p[0], before = p[-1];
        uint8_t expected = (before >= 0xC0) | (p[-2] >= 0xE0) | (p[-3] >= 0xF0);
        wrong |= expected ^ ((int8_t)byte < -64);
        wrong |= ((byte & 0xFE) == 0xC0) | (byte > 0xF4);
        wrong |= ((before == 0xE0) & (byte < 0xA0)) | ((before == 0xED) & (byte >= 0xA0));
        wrong |= ((before == 0xF0) & (byte < 0x90)) | ((before == 0xF4) & (byte >= 0x90));
    }
    return wrong;
}

/* Whether text[0..size) is UTF-8. The three bytes before it must not open a character, and the byte
 * after it must be ASCII. */
static int fb_is_utf8(const uint8_t *text, size_t size) {
    const uint8_t *p = text, *end = text + size + 1;
    uint8_t wrong = 0;
    for (; end - p >= 128; p += 128) {
        uint64_t bits = fb_load64(p - 3);
        for (int i = 0; i < 128; i += 8) bits |= fb_load64(p + i);
        if (bits & 0x8080808080808080) wrong |= fb_utf8_errors(p, p + 128);
    }
    return !(wrong | fb_utf8_errors(p, end));
}

#endif
