/* Class masks to piece boundaries, in plain integer logic that is the same on every CPU.
 *
 * A block is the 64 bytes that follow a known boundary, so no state passes between blocks. Bit i of
 * a mask describes byte i, and every byte of a character carries that character's class. */
#ifndef FB_BOUNDARIES_H
#define FB_BOUNDARIES_H

#include "generic/rules.h"

typedef struct {
    uint64_t valid; /* inside the text; every other mask is a subset of it */
    uint64_t upper, lower, mark, digit, space, newline;
    uint64_t blank, apostrophe, slash; /* U+0020, ' and / */
    uint64_t high, inner;              /* bytes outside ASCII, and continuation bytes */
    uint64_t han, symbol;
    uint64_t cjk, maybe_cjk; /* U+3040-30FF and U+4E00-9FFF; those that DeepSeek's range may or may not hold */
} fb_masks;

typedef struct {
    uint64_t starts;    /* first bytes of pieces, supposing that the text ends with the block */
    uint64_t unsettled; /* a run of these that reaches the block's end may split otherwise */
    uint64_t hard;      /* from the first of these on, only the scalar scanner knows */
} fb_boundaries;

FB_INLINE uint64_t fb_run_starts(uint64_t runs) { return runs & ~(runs << 1); }

/* Each seed, and the rest of the run that it lies in. */
FB_INLINE uint64_t fb_fill_forward(uint64_t seeds, uint64_t runs) {
    return (((runs + seeds) ^ runs) & runs) | seeds;
}

/* The runs that end just before a bit of `ends`. */
FB_INLINE uint64_t fb_runs_before(uint64_t ends, uint64_t runs) {
    uint64_t filled = (ends >> 1) & runs;
    for (int step = 1; step < 64; step *= 2) {
        filled |= (filled >> step) & runs;
        runs &= runs >> step;
    }
    return filled;
}

/* Moves each bit from a character's first byte to the next character's. */
FB_INLINE uint64_t fb_next_character(uint64_t heads, uint64_t inner) {
    return ((heads << 1) + inner) & ~inner;
}

/* `\s+(?!\S)` leaves the last white-space character before a word to the next piece. What an earlier
 * split has set `apart` is, to the pattern, the end of the text. */
FB_INLINE uint64_t fb_last_spaces(const fb_masks *m, uint64_t spaces, uint64_t apart) {
    uint64_t last = spaces & ((m->valid & ~m->space & ~apart) >> 1);
    last = (last & ~m->inner) | ((last & m->inner) >> 1);
    return (last & ~m->inner) | ((last & m->inner) >> 1);
}

FB_INLINE uint64_t fb_digit_starts(const fb_masks *m, int max_digits) {
    uint64_t digit = m->digit, starts = fb_run_starts(digit);
    if (max_digits == 1) return digit & ~m->inner;
    if (fb_unlikely(digit & m->inner)) {
        for (uint64_t next = starts; next; starts |= next)
            for (int i = 0; i < 3; i++) next = fb_next_character(next, m->inner) & digit;
        return starts;
    }
    uint64_t after3 = digit & (digit << 1) & (digit << 2) & (digit << 3), after6 = after3 & (after3 << 3);
    starts |= (starts << 3) & after3;
    uint64_t next = (starts << 6) & after6;
    starts |= next;
    while (fb_unlikely(next = (next << 6) & after6)) starts |= next;
    return starts;
}

/* Pieces of white space in the families after GPT-2. `space` lacks what punctuation took. */
FB_INLINE uint64_t fb_space_starts(const fb_masks *m, uint64_t space, uint64_t apart, int whole_end_space) {
    uint64_t newline = m->newline & space, flat = space & ~newline;
    /* `\s*[\r\n]` runs to the last newline of a run. */
    uint64_t indents = flat & (newline << 1), more_newlines = (flat + indents) & newline;
    if (fb_unlikely(more_newlines)) indents &= ~fb_runs_before(more_newlines, flat);
    if (whole_end_space) {
        uint64_t last = m->valid & ~(m->valid >> 1), solid = m->valid & ~space;
        if (last & space) indents &= solid ? ~(uint64_t)0 >> fb_leading_zeros(solid) : 0;
    }
    return fb_run_starts(space) | indents | fb_last_spaces(m, flat, apart);
}

/* Words take one character before them, if it starts a piece and is no newline or digit. */
FB_INLINE uint64_t fb_word_starts(const fb_masks *m, uint64_t letter, uint64_t other_starts) {
    uint64_t prefixed = ((m->space & ~m->newline) << 1) | fb_next_character(other_starts, m->inner);
    return fb_run_starts(letter) & ~prefixed;
}

/* In the GPT-2 and cl100k families, a contraction that starts a piece is the whole piece. */
FB_INLINE uint64_t fb_isolate_contractions(uint64_t starts, const fb_masks *m, const uint8_t *text,
                                           size_t available, int any_case) {
    for (uint64_t rest = m->apostrophe & starts; fb_unlikely(rest); rest &= rest - 1) {
        int at = fb_trailing_zeros(rest);
        size_t length = fb_contraction(text + at, available - at, any_case);
        if (length) starts = (starts & ~((uint64_t)2 << at)) | (((uint64_t)1 << length) << at);
    }
    return starts;
}

FB_INLINE fb_boundaries fb_gpt2_boundaries(const fb_masks *m, int lone_digits, const uint8_t *text,
                                           size_t available) {
    uint64_t letter = m->upper | m->lower, other = m->valid & ~(letter | m->digit | m->space);
    uint64_t starts = fb_run_starts(letter) | fb_run_starts(m->digit) | fb_run_starts(other);
    uint64_t apart = lone_digits ? m->digit : 0;
    starts = (starts & ~(m->blank << 1)) | (apart & ~m->inner) | fb_run_starts(m->space) |
             fb_last_spaces(m, m->space, apart);
    /* The split into digits knows a newer Unicode, so an unassigned character may be one. */
    uint64_t hard = lone_digits ? other & m->high & ~(m->symbol | m->mark) : 0;
    return (fb_boundaries){fb_isolate_contractions(starts, m, text, available, 0), m->space, hard};
}

FB_INLINE fb_boundaries fb_cl100k_boundaries(const fb_masks *m, const fb_rules *rules,
                                             const uint8_t *text, size_t available) {
    uint64_t letter = m->upper | m->lower | (rules->marks_are_letters ? m->mark : 0);
    uint64_t other = m->valid & ~(letter | m->digit | m->space);
    uint64_t tails = fb_fill_forward(m->newline & (other << 1), m->newline);
    uint64_t other_starts = fb_run_starts(other) & ~(m->blank << 1);
    uint64_t starts = other_starts | fb_word_starts(m, letter, other_starts) |
                      fb_digit_starts(m, rules->max_digits) |
                      fb_space_starts(m, m->space & ~tails, 0, rules->whole_end_space && available <= 64);
    return (fb_boundaries){fb_isolate_contractions(starts, m, text, available, 1), m->space, 0};
}

FB_INLINE fb_boundaries fb_o200k_boundaries(const fb_masks *m, const fb_rules *rules, int kimi,
                                            const uint8_t *text, size_t available) {
    uint64_t letter = m->upper | m->lower | m->mark, other = m->valid & ~(letter | m->digit | m->space);
    /* After punctuation, a mark is a letter or more punctuation, depending on where that began. */
    uint64_t hard = m->mark & (other << 1), unsettled = m->space;
    /* So, too, Han that is no letter joins either Han or its own class. */
    uint64_t han = kimi ? m->han : 0;
    hard |= han & ~m->upper;
    letter &= ~han;

    /* A contraction belongs to the word before it, and then to no class. */
    for (uint64_t rest = rules->contractions ? m->apostrophe & (letter << 1) : 0; fb_unlikely(rest);
         rest &= (rest - 1) & (letter << 1)) {
        int at = fb_trailing_zeros(rest);
        uint64_t taken = (((uint64_t)1 << fb_contraction(text + at, available - at, 1)) - 1) << at;
        letter &= ~taken;
        other &= ~taken;
    }

    uint64_t capital = letter & m->upper & ~m->lower, small = letter & m->lower & ~m->upper;
    uint64_t caseless = letter & ~(capital | small);
    uint64_t case_starts = capital & (small << 1);
    if (caseless) {
        /* A capital starts a word once a small letter has been seen; and capitals that end the
         * letters are given back, since the first branch must end on a small or caseless letter. */
        case_starts = capital & (fb_fill_forward(small, small | caseless) << 1);
        uint64_t after_caseless = capital & (caseless << 1);
        if (after_caseless) {
            uint64_t before_letter = fb_runs_before(small | caseless, capital);
            case_starts |= after_caseless & ~before_letter;
            unsettled |= capital;
        }
    }

    uint64_t tails = fb_fill_forward(m->newline & (other << 1), m->newline | (kimi ? 0 : m->slash));
    uint64_t other_starts = fb_run_starts(other & ~tails) & ~(m->blank << 1);
    uint64_t starts = other_starts | fb_word_starts(m, letter, other_starts) | case_starts | fb_run_starts(han) |
                      fb_digit_starts(m, rules->max_digits) | fb_space_starts(m, m->space & ~tails, 0, 0);
    return (fb_boundaries){starts, unsettled, hard};
}

FB_INLINE fb_boundaries fb_deepseek_boundaries(const fb_masks *m) {
    uint64_t letter = (m->upper | m->lower | m->mark) & ~m->cjk, ascii_letter = letter & ~m->high;
    uint64_t unmatched = m->valid & ~(letter | m->cjk | m->digit | m->space | m->symbol);
    uint64_t hard = unmatched | m->maybe_cjk | (m->cjk & ~m->upper);
    uint64_t tails = fb_fill_forward(m->newline & (m->symbol << 1), m->newline);
    uint64_t symbol_starts = fb_run_starts(m->symbol) & ~(m->blank << 1);
    /* ASCII punctuation that starts a piece takes the ASCII letters after it, and no others. */
    uint64_t taken = fb_fill_forward(((symbol_starts & ~m->high) << 1) & ascii_letter, ascii_letter);
    uint64_t word_starts = fb_run_starts(letter & ~taken) & ~((m->space & ~m->newline) << 1);
    uint64_t starts = symbol_starts | word_starts | fb_run_starts(m->cjk) | fb_digit_starts(m, 3) |
                      fb_space_starts(m, m->space & ~tails, m->digit | m->cjk, 0);
    return (fb_boundaries){starts, m->space, hard};
}

FB_INLINE fb_boundaries fb_words_boundaries(const fb_masks *m, const fb_rules *rules) {
    uint64_t letter = m->upper | m->lower | m->mark, joined = m->inner;
    uint64_t kinds[FB_KINDS] = {letter, m->digit, m->blank, m->space & ~m->blank, ~(letter | m->digit | m->space)};
    for (int left = 0; left < FB_KINDS; left++) {
        uint64_t followers = 0;
        for (int right = 0; right < FB_KINDS; right++)
            followers |= kinds[right] & -(uint64_t)(rules->joined[left] >> right & 1);
        joined |= (kinds[left] << 1) & followers;
    }
    return (fb_boundaries){~joined, 0, 0};
}

FB_INLINE fb_boundaries fb_find_boundaries(int family, const fb_masks *m, const fb_rules *rules,
                                           const uint8_t *text, size_t available) {
    switch (family) {
    case FB_GPT2:
    case FB_GPT2_DIGITS: return fb_gpt2_boundaries(m, family == FB_GPT2_DIGITS, text, available);
    case FB_CL100K: return fb_cl100k_boundaries(m, rules, text, available);
    case FB_O200K:
    case FB_KIMI: return fb_o200k_boundaries(m, rules, family == FB_KIMI, text, available);
    case FB_DEEPSEEK: return fb_deepseek_boundaries(m);
    default: return fb_words_boundaries(m, rules);
    }
}

#endif
