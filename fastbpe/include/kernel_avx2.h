/* The AVX2 kernel. Only its own functions are compiled for AVX2, so the build runs on any x86-64. */
#include <immintrin.h>

#define FB_KERNEL(name) fb_avx2_##name
#define FB_TARGET __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))

static uint8_t fb_bit_positions[256][8]; /* where a byte's set bits are */
/* Indexed by four characters' "over U+007F" bits and, above them, their "over U+07FF" bits. */
static uint8_t fb_utf8_shuffles[256][16];

static int fb_avx2_prepare(void) {
    __builtin_cpu_init();
    /* Every CPU with BMI2 has LZCNT, for which older compilers have no test. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return 0;
    for (int bits = 0; bits < 256; bits++) {
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (bits >> bit & 1) fb_bit_positions[bits][n++] = bit;
        for (int lane = 0, n = 0; lane < 4; lane++)
            for (int i = 0; i <= (bits >> lane & 1) + (bits >> (lane + 4) & 1); i++)
                fb_utf8_shuffles[bits][n++] = 4 * lane + i;
    }
    return 1;
}

FB_TARGET FB_INLINE uint64_t fb_avx2_top_bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

FB_TARGET FB_INLINE uint64_t fb_avx2_equal(const __m256i *v, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return fb_avx2_top_bits(_mm256_cmpeq_epi8(v[0], wanted), _mm256_cmpeq_epi8(v[1], wanted));
}

FB_TARGET FB_INLINE uint64_t fb_avx2_bit(const __m256i *v, int flag) {
    int shift = 7 - __builtin_ctz(flag);
    return fb_avx2_top_bits(_mm256_slli_epi16(v[0], shift), _mm256_slli_epi16(v[1], shift));
}

FB_TARGET FB_INLINE uint64_t fb_avx2_between(const __m256i *v, int first, int last) {
    __m256i shift = _mm256_set1_epi8((char)(127 - last)), floor = _mm256_set1_epi8(126 - (last - first));
    return fb_avx2_top_bits(_mm256_cmpgt_epi8(_mm256_add_epi8(v[0], shift), floor),
                            _mm256_cmpgt_epi8(_mm256_add_epi8(v[1], shift), floor));
}

/* Fills the masks for the ASCII bytes. Returns whether there are others, and then fills `leads`. */
FB_TARGET FB_INLINE int fb_avx2_ascii_masks(fb_masks *m, fb_leads *leads, const uint8_t *text,
                                            size_t available) {
    __m256i v[2] = {_mm256_loadu_si256((const void *)text), _mm256_loadu_si256((const void *)(text + 32))};
    m->valid = ~(uint64_t)0;
    if (fb_unlikely(available < 64)) {
        /* The last block: what lies past the text becomes NUL, which is in no class. */
        __m256i index = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110,
                                           0x1F1E1D1C1B1A1918);
        v[0] = _mm256_and_si256(v[0], _mm256_cmpgt_epi8(_mm256_set1_epi8(available), index));
        v[1] = _mm256_and_si256(v[1], _mm256_cmpgt_epi8(_mm256_set1_epi8(available - 32), index));
        m->valid = ((uint64_t)1 << available) - 1;
    }
    m->upper = fb_avx2_between(v, 'A', 'Z');
    m->lower = fb_avx2_between(v, 'a', 'z');
    m->digit = fb_avx2_between(v, '0', '9');
    m->blank = fb_avx2_equal(v, ' ');
    m->space = fb_avx2_between(v, '\t', '\r') | m->blank;
    m->newline = fb_avx2_equal(v, '\n') | fb_avx2_equal(v, '\r');
    m->apostrophe = fb_avx2_equal(v, '\'');
    m->slash = fb_avx2_equal(v, '/');
    m->mark = m->inner = 0;
    if (!_mm256_movemask_epi8(_mm256_or_si256(v[0], v[1]))) return 0;

    uint64_t high = fb_avx2_bit(v, 0x80), lead = high & fb_avx2_bit(v, 0x40);
    uint64_t over_two = lead & fb_avx2_bit(v, 0x20), over_three = over_two & fb_avx2_bit(v, 0x10);
    m->inner = high & ~lead;
    *leads = (fb_leads){lead & ~over_two, over_two & ~over_three, over_three};
    return 1;
}

/* Adds 64 class bytes to the masks. */
FB_TARGET FB_INLINE void fb_avx2_class_masks(fb_masks *m, const uint8_t *classes) {
    __m256i v[2] = {_mm256_load_si256((const void *)classes), _mm256_load_si256((const void *)(classes + 32))};
    m->upper |= fb_avx2_bit(v, FB_UPPER);
    m->lower |= fb_avx2_bit(v, FB_LOWER);
    m->mark |= fb_avx2_bit(v, FB_MARK);
    m->digit |= fb_avx2_bit(v, FB_DIGIT);
    m->space |= fb_avx2_bit(v, FB_SPACE);
}

/* Writes `base` plus the position of each set bit, and up to 8 values of junk after them. */
FB_TARGET FB_INLINE uint32_t *fb_avx2_write_positions(uint32_t *out, uint64_t bits, uint32_t base) {
    __m256i offset = _mm256_set1_epi32(base);
    for (int i = 0; i < 8; i++, bits >>= 8) {
        __m256i positions = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)fb_bit_positions[bits & 255]));
        _mm256_storeu_si256((void *)out, _mm256_add_epi32(positions, offset));
        offset = _mm256_add_epi32(offset, _mm256_set1_epi32(8));
        out += __builtin_popcount(bits & 255);
    }
    return out;
}

#include "split_blocks.h"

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
    out += 4 + __builtin_popcount(low);
    _mm_storeu_si128((void *)out, _mm_shuffle_epi8(_mm256_extracti128_si256(bytes, 1),
                                                   _mm_loadu_si128((const void *)fb_utf8_shuffles[high])));
    return out + 4 + __builtin_popcount(high);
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
