/* The first look into the piece cache, eight pieces at a time. Part of the AVX2 kernel. */

#define FB_PROBE_AHEAD 6 /* groups of eight; about one trip to memory */
#define FB_PROBE_RING 8

typedef struct {
    __m256i keys[4]; /* keys[j] holds pieces j and j + 4 */
    uint32_t offsets[8]; /* of their entries, in bytes */
} fb_probe_group;

FB_TARGET FB_INLINE __m256i fb_avx2_load_halves(const uint8_t *low, const uint8_t *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)low)),
                                   _mm_loadu_si128((const void *)high), 1);
}

FB_TARGET FB_INLINE void fb_avx2_fetch_group(fb_probe_group *group, const uint8_t *entries, __m128i shift,
                                             const uint8_t *text, const uint32_t *bounds) {
    __m256i lengths = _mm256_sub_epi32(_mm256_loadu_si256((const void *)(bounds + 1)),
                                       _mm256_loadu_si256((const void *)bounds));
    lengths = _mm256_andnot_si256(_mm256_cmpgt_epi32(lengths, _mm256_set1_epi32(16)), lengths);
    __m256i counting = _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
    __m256i weights = _mm256_broadcastsi128_si256(_mm_setr_epi16(FB_KEY_WEIGHTS)), sums[4];
    for (int j = 0; j < 4; j++) {
        __m256i filling = _mm256_cmpgt_epi8(counting, _mm256_shuffle_epi8(lengths, _mm256_set1_epi8(4 * j)));
        group->keys[j] = _mm256_or_si256(fb_avx2_load_halves(text + bounds[j], text + bounds[j + 4]), filling);
        sums[j] = _mm256_madd_epi16(group->keys[j], weights);
    }
    __m256i hashes = _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
    hashes = _mm256_srl_epi32(_mm256_mullo_epi32(hashes, _mm256_set1_epi32(FB_KEY_MIXER)), shift);
    _mm256_storeu_si256((void *)group->offsets, _mm256_slli_epi32(hashes, 5));
    /* Volatile, because loading the offsets again is cheaper than extracting them. */
    for (int j = 0; j < 8; j++) fb_prefetch(entries + ((volatile uint32_t *)group->offsets)[j]);
}

/* Returns a bit for each piece whose entry has another key. */
FB_TARGET FB_INLINE unsigned fb_avx2_read_group(const fb_probe_group *group, const uint8_t *entries, uint8_t *values) {
    __m256i equal[4];
    for (int j = 0; j < 4; j++) {
        const uint8_t *low = entries + group->offsets[j], *high = entries + group->offsets[j + 4];
        equal[j] = _mm256_cmpeq_epi32(fb_avx2_load_halves(low, high), group->keys[j]);
        fb_copy16(values + 16 * j, low + 16);
        fb_copy16(values + 16 * (j + 4), high + 16);
    }
    __m256i all = _mm256_packs_epi16(_mm256_packs_epi32(equal[0], equal[1]), _mm256_packs_epi32(equal[2], equal[3]));
    return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(all, _mm256_set1_epi32(-1)))) ^ 255;
}

FB_TARGET static size_t fb_avx2_probe(const void *entries, int shift, const uint8_t *text, const uint32_t *bounds,
                                      size_t count, void *values, uint32_t *missed) {
    fb_probe_group ring[FB_PROBE_RING];
    size_t groups = (count + 7) / 8, fetched = 0;
    uint32_t *out = missed;
    __m128i vector_shift = _mm_cvtsi32_si128(shift);
    for (size_t read = 0; read < groups; read++) {
        for (; fetched < groups && fetched <= read + FB_PROBE_AHEAD; fetched++)
            fb_avx2_fetch_group(&ring[fetched % FB_PROBE_RING], entries, vector_shift, text, bounds + 8 * fetched);
        unsigned bits = fb_avx2_read_group(&ring[read % FB_PROBE_RING], entries, (uint8_t *)values + 128 * read);
        out = fb_avx2_write_eight(out, bits, _mm256_set1_epi32(8 * read));
    }
    while (out > missed && out[-1] >= count) out--;
    return out - missed;
}
