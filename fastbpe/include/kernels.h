/* The kernels that this CPU can run. Each does what it can and leaves the rest to scalar code. */
#ifndef FB_KERNELS_H
#define FB_KERNELS_H

#include "generic/boundaries.h"
#include "generic/vector.h"

/* How some strings start. They are in eight groups, and for each half of each of their first two bytes, a table has
 * a bit for each group that allows the value. Two bytes are an *opening* if one group allows all four halves. */
typedef struct {
    uint8_t low[2][16], high[2][16];
} fb_openings;

typedef struct {
    const char *name;
    /* Writes the ends of the pieces of text[at..end), until one ends at or past `stop` or is too
     * hard, and returns how many. Reads up to 68 bytes past `end`; needs room for stop - at + 80 ends.
     * Sets *saw_wide on meeting a three-byte character. NULL in the scalar kernel. */
    size_t (*split)(const fb_rules *, const uint8_t *text, size_t at, size_t stop, size_t end,
                    uint32_t *ends, int *saw_wide);
    /* Writes code units as UTF-8, with up to 16 bytes of junk after, and returns how many it took:
     * all but the last 15, or up to 16 short of a surrogate or a four-byte character. May be NULL. */
    size_t (*transcode)(const void *units, int width, size_t count, uint8_t **out);
    /* Does what `probe_cache` does. Reads up to 7 more bounds, which must lie in the text, and writes
     * as many more values and misses. May be NULL. */
    size_t (*probe)(const void *entries, int shift, const uint8_t *text, const uint32_t *bounds, size_t count,
                    void *values, uint32_t *missed);
    /* Skips from `at` to the first opening, or to within 33 bytes of `end`. Reads only text[0..end). May be NULL. */
    size_t (*find_opening)(const fb_openings *, const uint8_t *text, size_t at, size_t end);
} fb_kernel;

#ifdef FB_X86
#include "x86/kernel_avx2.h"
#elif defined(__aarch64__)
#include "arm/kernel_neon.h"
#endif

static fb_kernel fb_kernels[2];

/* Fills fb_kernels, slowest first, and returns their number. */
static int fb_find_kernels(void) {
    int count = 0;
    fb_fill_classes();
    fb_kernels[count++] = (fb_kernel){"scalar", NULL, NULL, NULL, NULL};
#ifdef FB_X86
    if (fb_avx2_prepare())
        fb_kernels[count++] =
            (fb_kernel){"avx2", fb_avx2_split, fb_avx2_transcode, fb_avx2_probe, fb_avx2_find_opening};
#elif defined(__aarch64__)
    fb_kernels[count++] = (fb_kernel){"neon", fb_neon_split, NULL, NULL, fb_neon_find_opening};
#endif
    return count;
}

#endif
