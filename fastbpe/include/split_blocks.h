/* The vector splitter, written once. A CPU's header includes it after defining FB_KERNEL(name),
 * FB_TARGET and three primitives: ascii_masks, class_masks and write_positions. */

/* Adds the characters outside ASCII, by table, one loop for each length so that none branches. */
FB_TARGET FB_INLINE void FB_KERNEL(add_unicode)(fb_masks *m, const uint8_t *text, const fb_leads *leads) {
    uint8_t classes[64 + 8] __attribute__((aligned(32))) = {0};
    for (uint64_t rest = leads->two; rest; rest &= rest - 1) {
        size_t at = __builtin_ctzll(rest);
        uint16_t both = fb_classes[(text[at] << 6) + text[at + 1] - 0x3080] * 0x101;
        memcpy(classes + at, &both, 2);
    }
    for (uint64_t rest = leads->three; rest; rest &= rest - 1) {
        size_t at = __builtin_ctzll(rest);
        memset(classes + at, fb_classes[(text[at] << 12) + (text[at + 1] << 6) + text[at + 2] - 0xE2080], 3);
    }
    for (uint64_t rest = leads->four; rest; rest &= rest - 1) {
        size_t at = __builtin_ctzll(rest);
        const uint8_t *p = text + at;
        memset(classes + at, fb_classes[(p[0] << 18) + (p[1] << 12) + (p[2] << 6) + p[3] - 0x3C82080], 4);
    }
    FB_KERNEL(class_masks)(m, classes);
}

FB_TARGET FB_INLINE size_t FB_KERNEL(split_family)(int family, const fb_rules *rules, const uint8_t *text,
                                                   size_t at, size_t stop, size_t end, uint32_t *ends,
                                                   int *saw_wide) {
    uint32_t *out = ends;
    while (at < stop) {
        const uint8_t *block = text + at;
        size_t available = end - at;
        fb_masks m;
        fb_leads leads;
        if (FB_KERNEL(ascii_masks)(&m, &leads, block, available)) {
            FB_KERNEL(add_unicode)(&m, block, &leads);
            *saw_wide |= leads.three != 0;
        }
        fb_boundaries found = family == FB_GPT2     ? fb_gpt2_boundaries(&m, block, available)
                              : family == FB_CL100K ? fb_cl100k_boundaries(&m, rules, block, available)
                                                    : fb_o200k_boundaries(&m, rules, block, available);
        uint64_t starts = found.starts & m.valid & ~(uint64_t)1;
        if (available <= 64 && !found.hard) {
            out = FB_KERNEL(write_positions)(out, starts, at);
            *out++ = end;
            break;
        }
        uint64_t settled = m.valid & ~found.unsettled & (found.hard - 1) & ~found.hard;
        starts &= ~(uint64_t)0 >> __builtin_clzll(settled | 1);
        if (!starts) break;
        out = FB_KERNEL(write_positions)(out, starts, at);
        at += 63 - __builtin_clzll(starts);
    }
    return out - ends;
}

FB_TARGET static size_t FB_KERNEL(split)(const fb_rules *shared_rules, const uint8_t *text, size_t at,
                                         size_t stop, size_t end, uint32_t *ends, int *saw_wide) {
    fb_rules rules = *shared_rules;
    switch (rules.family) {
    case FB_GPT2: return FB_KERNEL(split_family)(FB_GPT2, &rules, text, at, stop, end, ends, saw_wide);
    case FB_CL100K: return FB_KERNEL(split_family)(FB_CL100K, &rules, text, at, stop, end, ends, saw_wide);
    default: return FB_KERNEL(split_family)(FB_O200K, &rules, text, at, stop, end, ends, saw_wide);
    }
}
