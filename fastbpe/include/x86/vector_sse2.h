/* The operations of vector.h in SSE2. generic/vector_any.h says what each does. */
#include <emmintrin.h>

FB_INLINE __m128i fb_load128(const void *from) { return _mm_loadu_si128((const __m128i *)from); }

FB_INLINE __m128i fb_equal_bytes(__m128i bytes, int byte) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)byte)); }

FB_INLINE __m128i fb_bytes_between(__m128i bytes, int first, int last) {
    __m128i moved = _mm_add_epi8(bytes, _mm_set1_epi8((char)(127 - last)));
    return _mm_cmpgt_epi8(moved, _mm_set1_epi8((char)(126 - (last - first))));
}

FB_INLINE void fb_copy16(void *to, const void *from) { _mm_storeu_si128((__m128i *)to, fb_load128(from)); }

FB_INLINE void fb_copy15(void *to, const void *from) {
    _mm_storeu_si128((__m128i *)to, _mm_and_si128(fb_load128(from), _mm_setr_epi32(-1, -1, -1, 0xFFFFFF)));
}

FB_INLINE int fb_differ16(const void *a, const void *b) {
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(fb_load128(a), fb_load128(b))) < 0xFFFF;
}

FB_INLINE size_t fb_copy_json_text(uint8_t *out, const uint8_t *text, const uint8_t *end) {
    size_t at = 0, size = end - text;
    for (; at + 16 <= size; at += 16) {
        __m128i bytes = fb_load128(text + at);
        __m128i marks = _mm_or_si128(fb_equal_bytes(bytes, '"'), fb_equal_bytes(bytes, '\\'));
        unsigned mask = _mm_movemask_epi8(_mm_or_si128(marks, fb_bytes_between(bytes, 0, ' ' - 1)));
        _mm_storeu_si128((__m128i *)(out + at), bytes);
        if (mask) return at + fb_trailing_zeros(mask);
    }
    for (; at < size && text[at] != '"' && text[at] != '\\' && text[at] >= ' '; at++) out[at] = text[at];
    return at;
}

FB_INLINE uint32_t fb_nonzero_bits(const void *bytes) {
    return _mm_movemask_epi8(fb_equal_bytes(fb_load128(bytes), 0)) ^ 0xFFFF;
}

FB_INLINE size_t fb_map_ascii(uint8_t *out, const uint8_t *text, int lowers, int blanks) {
    __m128i bytes = fb_load128(text), breaks = fb_bytes_between(bytes, '\t', '\n');
    __m128i plain = _mm_or_si128(fb_bytes_between(bytes, ' ', '~'), breaks);
    unsigned stops = _mm_movemask_epi8(_mm_andnot_si128(fb_load128(text + 1), plain)) ^ 0xFFFF;
    __m128i to_lower = _mm_and_si128(fb_bytes_between(bytes, 'A', 'Z'), _mm_set1_epi8((char)(lowers << 5)));
    breaks = _mm_and_si128(breaks, _mm_set1_epi8((char)-blanks));
    bytes = _mm_andnot_si128(breaks, _mm_or_si128(bytes, to_lower));
    _mm_storeu_si128((__m128i *)out, _mm_or_si128(bytes, _mm_and_si128(breaks, _mm_set1_epi8(' '))));
    return fb_unlikely(stops) ? fb_trailing_zeros(stops) : 16;
}

FB_INLINE uint32_t fb_hash_key(uint64_t low, uint64_t high) {
    __m128i sums = _mm_madd_epi16(_mm_set_epi64x(high, low), _mm_setr_epi16(FB_KEY_WEIGHTS));
    sums = _mm_add_epi32(sums, _mm_shuffle_epi32(sums, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 0xB1))) * FB_KEY_MIXER;
}

/* Values in that range are normal floats in the same order, and SSE2 has a float minimum but no 32-bit integer one. */
FB_INLINE uint32_t fb_least(const uint32_t *values, size_t count) {
    const float *p = (const float *)values;
    __m128 least = _mm_loadu_ps(p);
    for (size_t i = 0; i < count; i += 16) {
        __m128 low = _mm_min_ps(i ? _mm_min_ps(least, _mm_loadu_ps(p + i)) : least, _mm_loadu_ps(p + i + 4));
        least = _mm_min_ps(low, _mm_min_ps(_mm_loadu_ps(p + i + 8), _mm_loadu_ps(p + i + 12)));
    }
    least = _mm_min_ps(least, _mm_movehl_ps(least, least));
    least = _mm_min_ss(least, _mm_shuffle_ps(least, least, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_castps_si128(least));
}
