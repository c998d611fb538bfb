# What a model does to text before splitting it: finding added tokens, normalising, adding spaces.
#
# Where a model writes a space as U+2581, the engine does the reverse: its tokens hold real spaces,
# so only a U+2581 in the text has to be rewritten.

cdef enum:
    SPACE_MARK = 0x2581
    # When U+2581 and the space become one
    NO_MARK = 0
    MARK_EARLY = 1  # in normalising
    MARK_LATE = 2
    # Which stretches between tokens gain a space, unless they start with one
    NO_PREFIX = 0
    FIRST_PREFIX = 1
    EVERY_PREFIX = 2


cdef struct Shape:
    const NormalForm* form  # or NULL
    bint prepend  # normalising puts a space first
    int mark
    int prefix
    bint early_prefix  # the first prefix goes before a normalised token too, as in sentencepiece


cdef struct Found:
    # A token in the shaped text.
    Match match
    Origin origin


cdef struct Shaper:
    const Shape* shape
    const SpecialTable* specials
    const uint8_t* actions
    Watch* watch
    Draft out
    Buffer found
    size_t found_count
    Draft composed, normal  # the two steps of normalising
    Buffer scratch


cdef inline bint is_mark_at(Source source, size_t at) noexcept nogil:
    return source.text[at] == 0xE2 and decode_character(source.text + at) == SPACE_MARK


cdef bint append_unmarked(Draft* draft, Source source, Watch* watch) noexcept nogil:
    cdef size_t copied = 0, step = 0, at = find_byte(source.text, 0xE2, 0, source.length)
    while at < source.length:
        step += 1
        if should_stop_at(watch, step):
            return False
        if is_mark_at(source, at):
            if not append(draft, part_of(source, copied, at)):
                return False
            copied = at + 3
            if not append_instead(draft, part_of(source, at, copied), b" ", 1):
                return False
        at = find_byte(source.text, 0xE2, at + 1, source.length)
    return append(draft, part_of(source, copied, source.length))


cdef bint add_found(Shaper* shaper, Source source, int32_t token) noexcept nogil:
    # Many tokens can take the same white space, so a placeholder stands for it.
    cdef bint stretches = shaper.specials.flags[token] & (LSTRIP | RSTRIP)
    cdef Match match = Match(shaper.out.size, shaper.out.size + (1 if stretches else source.length), token)
    if not reserve(&shaper.found, (shaper.found_count + 1) * sizeof(Found)):
        return False
    (<Found*>shaper.found.data)[shaper.found_count] = Found(match, origin_of(source))
    shaper.found_count += 1
    return append_instead(&shaper.out, source, b"?", 1) if stretches else append(&shaper.out, source)


cdef bint add_stretch(Shaper* shaper, Source source, bint first, bint continues) noexcept nogil:
    cdef const Shape* shape = shaper.shape
    cdef bint spaced = source.text[0] == c" " or (shape.mark == MARK_LATE and is_mark_at(source, 0))
    if (shape.prefix == EVERY_PREFIX or (shape.prefix == FIRST_PREFIX and first)) and not (spaced or continues):
        if not append_space_before(&shaper.out, source):
            return False
    if shape.mark == MARK_LATE:
        return append_unmarked(&shaper.out, source, shaper.watch)
    return append(&shaper.out, source)


cdef bint normalise(Shaper* shaper, Source* source, bint first, bint continues) noexcept nogil:
    cdef const Shape* shape = shaper.shape
    cdef bint prepends = shape.prepend
    if shape.early_prefix and first:
        prepends = source.text[0] != c" " and not is_mark_at(source[0], 0)
    cdef bint traced = source.origins != NULL
    if shape.form != NULL and next_doubtful(shape.form, source[0], 0) < source.length:
        shaper.composed.size = 0
        if not append_normal(shape.form, &shaper.composed, source[0], &shaper.scratch, shaper.watch):
            return False
        source[0] = content_of(&shaper.composed, traced)
    if shape.prepend or shape.mark == MARK_EARLY:
        shaper.normal.size = 0
        if prepends and not continues and not append_space_before(&shaper.normal, source[0]):
            return False
        if not (
            append_unmarked(&shaper.normal, source[0], shaper.watch) if shape.mark == MARK_EARLY
            else append(&shaper.normal, source[0])
        ):
            return False
        source[0] = content_of(&shaper.normal, traced)
    return True


cdef bint shape_text(Shaper* shaper, Source source, bint late, bint first, bint continues) noexcept nogil:
    """Appends to `out` and `found`. `first` at a document's start; `continues` where one was divided."""
    cdef Search search = Search(
        shaper.specials, &shaper.specials.early, shaper.actions, shaper.watch, source.text, source.length, True, 0, 0, 0
    )
    cdef Match match
    cdef Source stretch
    cdef size_t at
    if late:
        search.trie, search.blank_is_space = &shaper.specials.late, shaper.shape.mark != MARK_EARLY
    while True:
        at = search.done
        match = next_token(&search)
        stretch = part_of(source, at, match.start)
        if at < match.start and not (
            add_stretch(shaper, stretch, first, continues) if late
            else normalise(shaper, &stretch, first, continues) and shape_text(shaper, stretch, True, first, continues)
        ):
            return False
        if match.token < 0:
            return True
        if not add_found(shaper, part_of(source, match.start, match.end), match.token):
            return False
        if should_stop_at(shaper.watch, shaper.found_count):
            return False
        first = continues = False


cdef inline void trim_shaper(Shaper* shaper) noexcept nogil:
    trim_draft(&shaper.out)
    trim_draft(&shaper.composed)
    trim_draft(&shaper.normal)
    trim(&shaper.found)
    trim(&shaper.scratch)


cdef void release_shaper(Shaper* shaper) noexcept nogil:
    release_draft(&shaper.out)
    release_draft(&shaper.composed)
    release_draft(&shaper.normal)
    release(&shaper.found)
    release(&shaper.scratch)
