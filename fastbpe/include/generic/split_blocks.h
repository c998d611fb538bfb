/* The vector splitter, written once. A CPU's header includes it after defining FB_KERNEL(name),
 * FB_TARGET, the type `block` of 64 bytes, and these primitives: load, and, write_positions, and
 * the tests equal, between and bit, which give a bit for each byte. */

#define FB_BLOCK FB_KERNEL(block)
#define FB_EQUAL(byte) FB_KERNEL(equal)(v, byte)
#define FB_BETWEEN(first, last) FB_KERNEL(between)(v, first, last)
#define FB_BIT(flag) FB_KERNEL(bit)(v, flag)

/* Classifies the characters that start at these bits, by table. Each length has a loop, so none branches. */
FB_TARGET FB_INLINE void FB_KERNEL(add_by_table)(fb_masks *m, const uint8_t *text, uint64_t two, uint64_t three,
                                                 uint64_t four) {
    uint8_t classes[64 + 4];
    memset(classes, 0, 64);
    for (; two; two &= two - 1) {
        size_t at = fb_trailing_zeros(two);
        memset(classes + at, fb_classes[((size_t)text[at] << 6) + text[at + 1] - 0x3080], 2);
    }
    for (; three; three &= three - 1) {
        const uint8_t *p = text + fb_trailing_zeros(three);
        memset(classes + (p - text), fb_classes[((size_t)p[0] << 12) + ((size_t)p[1] << 6) + p[2] - 0xE2080], 3);
    }
    for (; four; four &= four - 1) {
        const uint8_t *p = text + fb_trailing_zeros(four);
        memset(classes + (p - text), fb_classes[(p[0] << 18) + (p[1] << 12) + (p[2] << 6) + p[3] - 0x3C82080], 4);
    }
    FB_BLOCK v = FB_KERNEL(load)(classes);
    m->upper |= FB_BIT(FB_UPPER);
    m->lower |= FB_BIT(FB_LOWER);
    m->mark |= FB_BIT(FB_MARK);
    m->digit |= FB_BIT(FB_DIGIT);
    m->space |= FB_BIT(FB_SPACE);
    m->han |= FB_BIT(FB_HAN);
    m->symbol |= FB_BIT(FB_SYMBOL);
}

/* Adds the characters outside ASCII: the largest blocks of plain letters by their bytes, the rest by
 * table. Returns whether any has three bytes. */
FB_TARGET FB_INLINE int FB_KERNEL(add_unicode)(fb_masks *m, FB_BLOCK v, const uint8_t *text) {
    uint64_t lead = m->high & FB_BIT(0x40), over_two = lead & FB_BIT(0x20), four = over_two & FB_BIT(0x10);
    uint64_t two = lead & ~over_two, three = over_two & ~four;
    m->inner = m->high & ~lead;
    /* A character that the block's end cuts is left to the table, so "whole" guards each test. */
    if (two) {
        uint64_t whole = ~(uint64_t)0 >> 1, d0 = FB_EQUAL(0xD0) & whole, from_b0 = FB_BETWEEN(0xB0, 0xBF) >> 1;
        uint64_t upper = d0 & ~from_b0;                                                  /* U+0400-042F */
        uint64_t lower = (d0 & from_b0) | (FB_EQUAL(0xD1) & whole & ~(FB_BIT(0x20) >> 1)); /* U+0430-045F */
        m->upper |= upper * 3;
        m->lower |= lower * 3;
        two &= ~(upper | lower);
    }
    if (three) {
        uint64_t whole = ~(uint64_t)0 >> 2;
        uint64_t han = FB_BETWEEN(0xE5, 0xE9) | (FB_EQUAL(0xE4) & FB_BETWEEN(0xB8, 0xBF) >> 1); /* U+4E00-9FFF */
        uint64_t hangul = FB_BETWEEN(0xEB, 0xEC) | (FB_EQUAL(0xEA) & FB_BETWEEN(0xB0, 0xBF) >> 1) |
                          (FB_EQUAL(0xED) & FB_BETWEEN(0x80, 0x9D) >> 1); /* U+AC00-D77F */
        /* U+3040-30FF, less those that end in the same byte as one that is no letter. */
        uint64_t doubtful = FB_EQUAL(0x80) | FB_BETWEEN(0x97, 0xA0) | FB_EQUAL(0xBB);
        uint64_t kana = FB_EQUAL(0xE3) & FB_BETWEEN(0x81, 0x83) >> 1;
        uint64_t caseless = (han | hangul | (kana & ~(doubtful >> 2))) & whole;
        m->han = (han & whole) * 7;
        m->cjk = (han | kana) * 7;
        m->maybe_cjk = (FB_EQUAL(0xE9) & FB_BETWEEN(0xBE, 0xBF) >> 1) | (three & ~whole);
        m->upper |= caseless * 7;
        m->lower |= caseless * 7;
        three &= ~caseless;
    }
    if (two | three | four) FB_KERNEL(add_by_table)(m, text, two, three, four);
    return over_two != four;
}

/* Returns whether the block has a character of three bytes. The compiler drops the masks that a family ignores. */
FB_TARGET FB_INLINE int FB_KERNEL(classify)(fb_masks *m, const uint8_t *text, size_t available) {
    static const uint64_t ones_then_zeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    FB_BLOCK v = FB_KERNEL(load)(text);
    m->valid = ~(uint64_t)0;
    if (fb_unlikely(available < 64)) {
        /* The last block: what lies past the text becomes NUL, which is in no class. */
        v = FB_KERNEL(and)(v, FB_KERNEL(load)((const uint8_t *)ones_then_zeros + 64 - available));
        m->valid = ((uint64_t)1 << available) - 1;
    }
    m->upper = FB_BETWEEN('A', 'Z');
    m->lower = FB_BETWEEN('a', 'z');
    m->digit = FB_BETWEEN('0', '9');
    m->blank = FB_EQUAL(' ');
    m->space = FB_BETWEEN('\t', '\r') | m->blank;
    m->newline = FB_EQUAL('\n') | FB_EQUAL('\r');
    m->apostrophe = FB_EQUAL('\'');
    m->slash = FB_EQUAL('/');
    m->symbol = FB_BETWEEN('!', '~') & ~(m->upper | m->lower | m->digit);
    m->mark = m->inner = m->han = m->cjk = m->maybe_cjk = 0;
    m->high = FB_BIT(0x80);
    return m->high && FB_KERNEL(add_unicode)(m, v, text);
}

FB_TARGET FB_INLINE size_t FB_KERNEL(split_family)(int family, const fb_rules *rules, const uint8_t *text,
                                                   size_t at, size_t stop, size_t end, uint32_t *ends,
                                                   int *saw_wide) {
    uint32_t *out = ends;
    while (at < stop) {
        const uint8_t *block = text + at;
        size_t available = end - at;
        fb_masks m;
        if (FB_KERNEL(classify)(&m, block, available)) *saw_wide = 1;
        fb_boundaries found = fb_find_boundaries(family, &m, rules, block, available);
        uint64_t starts = found.starts & m.valid & ~(uint64_t)1;
        if (available <= 64 && !found.hard) {
            out = FB_KERNEL(write_positions)(out, starts, at);
            *out++ = end;
            break;
        }
        uint64_t settled = m.valid & ~found.unsettled & (found.hard - 1) & ~found.hard;
        starts &= ~(uint64_t)0 >> fb_leading_zeros(settled | 1);
        if (!starts) break;
        out = FB_KERNEL(write_positions)(out, starts, at);
        at += 63 - fb_leading_zeros(starts);
    }
    return out - ends;
}

FB_TARGET static size_t FB_KERNEL(split)(const fb_rules *shared_rules, const uint8_t *text, size_t at,
                                         size_t stop, size_t end, uint32_t *ends, int *saw_wide) {
    fb_rules rules = *shared_rules;
#define FB_CASE(family) case family: return FB_KERNEL(split_family)(family, &rules, text, at, stop, end, ends, saw_wide)
    switch (rules.family) {
        FB_CASE(FB_GPT2);
        FB_CASE(FB_GPT2_DIGITS);
        FB_CASE(FB_CL100K);
        FB_CASE(FB_O200K);
        FB_CASE(FB_KIMI);
        FB_CASE(FB_DEEPSEEK);
        FB_CASE(FB_WORDS);
    }
    return 0;
}

#undef FB_CASE
#undef FB_BLOCK
#undef FB_EQUAL
#undef FB_BETWEEN
#undef FB_BIT
