/* 16-byte operations that every CPU of a family has, so they need no dispatch. */
#ifndef FB_VECTOR_H
#define FB_VECTOR_H

#include "platform.h"

#define FB_KEY_WEIGHTS 30637, -24611, 19451, 27449, -31729, 22853, -17981, 25919
#define FB_KEY_MIXER 0x9E3779B1

#ifdef FB_X86
#include "x86/vector_sse2.h"
#else
#include "generic/vector_any.h"
#endif

/* How many bytes of ASCII white space and U+00A0 start the text, up to 17. Sets a bit for each newline in 16. */
FB_INLINE size_t fb_common_spaces(const uint8_t *text, uint32_t *newlines) {
    uint8_t ascii[16], no_break[16], breaks[16];
    for (int i = 0; i < 16; i++) {
        ascii[i] = ((uint8_t)(text[i] - '\t') < 5) | (text[i] == ' ');
        no_break[i] = (text[i] == 0xC2) & (text[i + 1] == 0xA0);
        breaks[i] = (text[i] == '\n') | (text[i] == '\r');
    }
    *newlines = fb_nonzero_bits(breaks);
    return fb_trailing_zeros(~(fb_nonzero_bits(ascii) | fb_nonzero_bits(no_break) * 3));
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
