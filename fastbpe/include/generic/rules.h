/* Character classes and split rules, shared by the scalar scanner and the vector kernels. */
#ifndef FB_RULES_H
#define FB_RULES_H

#include "platform.h"

/* A letter without case (Lm, Lo) is both UPPER and LOWER. A character with none of these is "other". */
enum { FB_UPPER = 1, FB_LOWER = 2, FB_MARK = 4, FB_DIGIT = 8, FB_SPACE = 16, FB_NEWLINE = 32 };
enum { FB_LETTER = FB_UPPER | FB_LOWER };
/* Beside those: the Han script, and punctuation and symbols as against controls and unassigned characters. */
enum { FB_HAN = 64, FB_SYMBOL = 128 };

#include "generic/unicode_classes.h"

static uint8_t fb_classes[0x110000];

static void fb_fill_classes(void) {
    for (size_t i = 0; i < sizeof fb_class_runs / sizeof *fb_class_runs; i++)
        memset(fb_classes + fb_class_runs[i][0], fb_class_runs[i][2], fb_class_runs[i][1]);
}

enum {
    FB_GPT2,
    FB_GPT2_DIGITS, /* each digit alone, then GPT-2's pattern between them */
    FB_CL100K,
    FB_O200K,
    FB_KIMI, /* o200k with runs of Han apart, and no slash after punctuation */
    FB_DEEPSEEK,
    FB_WORDS, /* no pattern: a piece ends between two kinds of character that are not joined */
};

enum { FB_KIND_LETTER, FB_KIND_DIGIT, FB_KIND_BLANK, FB_KIND_SPACE, FB_KIND_OTHER, FB_KINDS };

typedef struct {
    int family;
    int max_digits;           /* digits to a piece: 1 or 3; FB_GPT2 has no limit */
    int whole_end_space;      /* `\s++$`: white space that ends the text is one piece */
    int contractions;         /* o200k family: a word takes 's, 'll and the like */
    int marks_are_letters;    /* cl100k family */
    uint8_t joined[FB_KINDS]; /* FB_WORDS: for each kind, a bit for each kind that may follow it in a piece */
} fb_rules;

/* Bytes in the contraction that starts at the apostrophe p[0], or 0. */
FB_INLINE size_t fb_contraction(const uint8_t *p, size_t available, int any_case) {
    uint8_t fold = any_case ? 0x20 : 0;
    if (available < 2) return 0;
    uint8_t first = p[1] | fold;
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
    if (available < 3) return 0;
    uint8_t second = p[2] | fold;
    if (first == 'l' ? second == 'l' : (first == 'r' || first == 'v') && second == 'e') return 3;
    return any_case && p[1] == 0xC5 && p[2] == 0xBF ? 3 : 0; /* U+017F, long s, folds to s */
}

#endif
