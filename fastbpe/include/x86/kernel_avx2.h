/* The AVX2 kernel. Only its own functions are compiled for AVX2, so the build runs on any x86-64. */
#include <immintrin.h>

#define FB_KERNEL(name) fb_avx2_##name
#define FB_TARGET FB_FOR_AVX2

/* GCC would build each constant anew, in three instructions, wherever it runs out of registers. */
static FB_ALIGNED(32) uint8_t fb_repeated[256][32];
static uint8_t fb_bit_positions[256][8]; /* where a byte's set bits are */
/* Indexed by four characters' "over U+007F" bits and, above them, their "over U+07FF" bits. */
static uint8_t fb_utf8_shuffles[256][16];

static int fb_avx2_prepare(void) {
    if (!fb_has_avx2()) return 0;
    for (int bits = 0; bits < 256; bits++) {
        memset(fb_repeated[bits], bits, 32);
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (bits >> bit & 1) fb_bit_positions[bits][n++] = bit;
        for (int lane = 0, n = 0; lane < 4; lane++)
            for (int i = 0; i <= (bits >> lane & 1) + (bits >> (lane + 4) & 1); i++)
                fb_utf8_shuffles[bits][n++] = 4 * lane + i;
    }
    return 1;
}

typedef struct {
    __m256i low, high;
} fb_avx2_block;

FB_TARGET FB_INLINE fb_avx2_block fb_avx2_load(const uint8_t *bytes) {
    return (fb_avx2_block){_mm256_loadu_si256((const void *)bytes), _mm256_loadu_si256((const void *)(bytes + 32))};
}

FB_TARGET FB_INLINE fb_avx2_block fb_avx2_and(fb_avx2_block a, fb_avx2_block b) {
    return (fb_avx2_block){_mm256_and_si256(a.low, b.low), _mm256_and_si256(a.high, b.high)};
}

FB_TARGET FB_INLINE uint64_t fb_avx2_top_bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

FB_TARGET FB_INLINE uint64_t fb_avx2_equal(fb_avx2_block v, int byte) {
    __m256i wanted = _mm256_load_si256((const void *)fb_repeated[byte]);
    return fb_avx2_top_bits(_mm256_cmpeq_epi8(v.low, wanted), _mm256_cmpeq_epi8(v.high, wanted));
}

FB_TARGET FB_INLINE uint64_t fb_avx2_bit(fb_avx2_block v, int flag) {
    int shift = (flag < 128) + (flag < 64) + (flag < 32) + (flag < 16) + (flag < 8) + (flag < 4) + (flag < 2);
    return fb_avx2_top_bits(_mm256_slli_epi16(v.low, shift), _mm256_slli_epi16(v.high, shift));
}

FB_TARGET FB_INLINE uint64_t fb_avx2_between(fb_avx2_block v, int first, int last) {
    __m256i shift = _mm256_load_si256((const void *)fb_repeated[(127 - last) & 255]);
    __m256i floor = _mm256_load_si256((const void *)fb_repeated[126 - (last - first)]);
    return fb_avx2_top_bits(_mm256_cmpgt_epi8(_mm256_add_epi8(v.low, shift), floor),
                            _mm256_cmpgt_epi8(_mm256_add_epi8(v.high, shift), floor));
}

FB_TARGET FB_INLINE uint32_t *fb_avx2_write_eight(uint32_t *out, size_t bits, __m256i base) {
    __m256i positions = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)fb_bit_positions[bits]));
    _mm256_storeu_si256((void *)out, _mm256_add_epi32(positions, base));
    return out + fb_count_bits(bits);
}

/* Writes `base` plus the position of each set bit, and up to 8 values of junk after them. */
FB_TARGET FB_INLINE uint32_t *fb_avx2_write_positions(uint32_t *out, uint64_t bits, uint32_t base) {
    __m256i offset = _mm256_set1_epi32(base);
    for (int i = 0; i < 8; i++, bits >>= 8) {
        out = fb_avx2_write_eight(out, bits & 255, offset);
        offset = _mm256_add_epi32(offset, _mm256_set1_epi32(8));
    }
    return out;
}

#include "x86/probe_avx2.h"
#include "generic/split_blocks.h"

FB_TARGET FB_INLINE __m256i fb_avx2_groups(const fb_openings *openings, int place, const uint8_t *text) {
    __m256i bytes = _mm256_loadu_si256((const void *)(text + place)), half = _mm256_set1_epi8(15);
    __m256i low = _mm256_broadcastsi128_si256(fb_load128(openings->low[place]));
    __m256i high = _mm256_broadcastsi128_si256(fb_load128(openings->high[place]));
    return _mm256_and_si256(_mm256_shuffle_epi8(low, _mm256_and_si256(bytes, half)),
                            _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16(bytes, 4), half)));
}

FB_TARGET static size_t fb_avx2_find_opening(const fb_openings *openings, const uint8_t *text, size_t at, size_t end) {
    while (end > 32 && at + 1 < end) {
        size_t start = at < end - 33 ? at : end - 33;
        __m256i groups = _mm256_and_si256(fb_avx2_groups(openings, 0, text + start),
                                          fb_avx2_groups(openings, 1, text + start));
        uint32_t none = _mm256_movemask_epi8(_mm256_cmpeq_epi8(groups, _mm256_setzero_si256()));
        if (~none >> (at - start)) return at + fb_trailing_zeros(~none >> (at - start));
        at = start + 32;
    }
    return at;
}

FB_TARGET FB_INLINE __m256i fb_avx2_load_units(const uint8_t *units, int width) {
    if (width == 1) return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)units));
    if (width == 2) return _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)units));
    return _mm256_loadu_si256((const void *)units);
}

/* Eight code points of the Basic Multilingual Plane, none a surrogate, to UTF-8. */
FB_TARGET FB_INLINE uint8_t *fb_avx2_write_utf8(uint8_t *out, __m256i points) {
    __m256i six_bits = _mm256_set1_epi32(0x3F);
    __m256i last = _mm256_slli_epi32(_mm256_and_si256(points, six_bits), 8);
    __m256i middle = _mm256_or_si256(last, _mm256_and_si256(_mm256_srli_epi32(points, 6), six_bits));
    __m256i two = _mm256_or_si256(middle, _mm256_set1_epi32(0x80C0));
    __m256i three = _mm256_or_si256(_mm256_or_si256(_mm256_slli_epi32(middle, 8), _mm256_srli_epi32(points, 12)),
                                    _mm256_set1_epi32(0x8080E0));
    __m256i over_one = _mm256_cmpgt_epi32(points, _mm256_set1_epi32(0x7F));
    __m256i over_two = _mm256_cmpgt_epi32(points, _mm256_set1_epi32(0x7FF));
    __m256i bytes = _mm256_blendv_epi8(_mm256_blendv_epi8(points, two, over_one), three, over_two);
    __m256i sizes = _mm256_packs_epi32(over_one, over_two);
    uint32_t bits = _mm256_movemask_epi8(_mm256_packs_epi16(sizes, sizes));
    uint32_t low = bits & 255, high = bits >> 16 & 255;
    _mm_storeu_si128((void *)out, _mm_shuffle_epi8(_mm256_castsi256_si128(bytes),
                                                   _mm_loadu_si128((const void *)fb_utf8_shuffles[low])));
    out += 4 + fb_count_bits(low);
    _mm_storeu_si128((void *)out, _mm_shuffle_epi8(_mm256_extracti128_si256(bytes, 1),
                                                   _mm_loadu_si128((const void *)fb_utf8_shuffles[high])));
    return out + 4 + fb_count_bits(high);
}

FB_TARGET FB_INLINE __m256i fb_avx2_beyond_vector(__m256i points) {
    __m256i top = _mm256_srli_epi32(points, 11);
    return _mm256_or_si256(_mm256_cmpeq_epi32(top, _mm256_set1_epi32(0xD800 >> 11)),
                           _mm256_cmpgt_epi32(top, _mm256_set1_epi32(0xFFFF >> 11)));
}

FB_TARGET FB_INLINE size_t fb_avx2_transcode_width(int width, const uint8_t *units, size_t count, uint8_t **to) {
    uint8_t *out = *to;
    size_t i = 0;
    for (; i + 16 <= count; i += 16) {
        __m256i a = fb_avx2_load_units(units + i * width, width);
        __m256i b = fb_avx2_load_units(units + (i + 8) * width, width);
        if (_mm256_testz_si256(_mm256_or_si256(a, b), _mm256_set1_epi32(~0x7F))) {
            __m256i words = _mm256_permute4x64_epi64(_mm256_packus_epi32(a, b), 0xD8);
            _mm_storeu_si128((void *)out, _mm_packus_epi16(_mm256_castsi256_si128(words),
                                                           _mm256_extracti128_si256(words, 1)));
            out += 16;
            continue;
        }
        if (_mm256_movemask_epi8(_mm256_or_si256(fb_avx2_beyond_vector(a), fb_avx2_beyond_vector(b)))) break;
        out = fb_avx2_write_utf8(fb_avx2_write_utf8(out, a), b);
    }
    *to = out;
    return i;
}

FB_TARGET static size_t fb_avx2_transcode(const void *units, int width, size_t count, uint8_t **out) {
    switch (width) {
    case 1: return fb_avx2_transcode_width(1, units, count, out);
    case 2: return fb_avx2_transcode_width(2, units, count, out);
    default: return fb_avx2_transcode_width(4, units, count, out);
    }
}

#undef FB_KERNEL
#undef FB_TARGET
