/* The NEON kernel. Every 64-bit Arm CPU has NEON, so there is nothing to detect. */
#include <arm_neon.h>

#define FB_KERNEL(name) fb_neon_##name
#define FB_TARGET

/* Byte i is in lane i / 4 of vector i % 4, which is the order that makes a bit mask cheap. */
typedef uint8x16x4_t fb_neon_block;

FB_INLINE fb_neon_block fb_neon_load(const uint8_t *bytes) { return vld4q_u8(bytes); }

FB_INLINE fb_neon_block fb_neon_and(fb_neon_block a, fb_neon_block b) {
    for (int i = 0; i < 4; i++) a.val[i] = vandq_u8(a.val[i], b.val[i]);
    return a;
}

/* A bit for each byte, which must be all ones or all zeros. */
FB_INLINE uint64_t fb_neon_mask(fb_neon_block v) {
    /* Each lane gathers its four bits in both of its halves. Then two lanes give a half each to one byte. */
    uint8x16_t bits = vbslq_u8(vdupq_n_u8(0x33), vbslq_u8(vdupq_n_u8(0x55), v.val[0], v.val[1]),
                               vbslq_u8(vdupq_n_u8(0x55), v.val[2], v.val[3]));
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(bits), 4)), 0);
}

FB_INLINE uint64_t fb_neon_equal(fb_neon_block v, int byte) {
    for (int i = 0; i < 4; i++) v.val[i] = vceqq_u8(v.val[i], vdupq_n_u8(byte));
    return fb_neon_mask(v);
}

FB_INLINE uint64_t fb_neon_bit(fb_neon_block v, int flag) {
    for (int i = 0; i < 4; i++) v.val[i] = vtstq_u8(v.val[i], vdupq_n_u8(flag));
    return fb_neon_mask(v);
}

FB_INLINE uint64_t fb_neon_between(fb_neon_block v, int first, int last) {
    for (int i = 0; i < 4; i++) v.val[i] = vcleq_u8(vsubq_u8(v.val[i], vdupq_n_u8(first)), vdupq_n_u8(last - first));
    return fb_neon_mask(v);
}

/* Writes `base` plus the position of each set bit. */
FB_INLINE uint32_t *fb_neon_write_positions(uint32_t *out, uint64_t bits, uint32_t base) {
    for (; bits; bits &= bits - 1) *out++ = base + fb_trailing_zeros(bits);
    return out;
}

FB_INLINE uint8x16_t fb_neon_groups(const fb_openings *openings, int place, const uint8_t *text) {
    uint8x16_t bytes = vld1q_u8(text + place);
    return vandq_u8(vqtbl1q_u8(vld1q_u8(openings->low[place]), vandq_u8(bytes, vdupq_n_u8(15))),
                    vqtbl1q_u8(vld1q_u8(openings->high[place]), vshrq_n_u8(bytes, 4)));
}

static size_t fb_neon_find_opening(const fb_openings *openings, const uint8_t *text, size_t at, size_t end) {
    for (; at + 17 <= end; at += 16) {
        uint8x16_t found = vtstq_u8(fb_neon_groups(openings, 0, text + at), fb_neon_groups(openings, 1, text + at));
        uint64_t halves = vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(found), 4)), 0);
        if (halves) return at + fb_trailing_zeros(halves) / 4;
    }
    return at;
}

#include "generic/split_blocks.h"

#undef FB_KERNEL
#undef FB_TARGET
