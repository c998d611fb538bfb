# Preparing text for the splitter: finding the added tokens, and normalizing the segments between them.
#
# Added tokens are searched for twice: in the caller's text, and then, for those that are marked as
# normalized, in each segment after the early steps.

cdef struct FoundToken:
    Match match  # in the prepared text
    Origin origin


cdef struct Preparer:
    const Normalization* normalization
    const SpecialTable* specials
    const uint8_t* actions
    InterruptCheck* interrupt
    TextBuffer out
    Buffer found
    size_t found_count
    TextBuffer buffers[4]  # two for the early steps, and two for the late ones
    Buffer scratch


cdef bint add_found(Preparer* preparer, TracedText source, int32_t token) noexcept nogil:
    # Many tokens can take the same white space, so a placeholder stands for it.
    cdef bint strips = preparer.specials.flags[token] & (LSTRIP | RSTRIP)
    cdef Match match = Match(preparer.out.size, preparer.out.size + (1 if strips else source.length), token)
    if not reserve(&preparer.found, (preparer.found_count + 1) * sizeof(FoundToken)):
        return False
    (<FoundToken*>preparer.found.data)[preparer.found_count] = FoundToken(match, origin_of(source))
    preparer.found_count += 1
    return append_instead(&preparer.out, source, b"?", 1) if strips else append(&preparer.out, source)


cdef inline bint add_segment(Preparer* preparer, TracedText segment, bint late, StepContext context) noexcept nogil:
    cdef const StepFunctions* steps = &preparer.normalization.steps[0]
    cdef size_t early = preparer.normalization.early_count, count = preparer.normalization.count
    if late:
        if not run_steps(steps + early, count - early, &segment, preparer.buffers + 2, &context):
            return False
        return append(&preparer.out, segment)
    if not run_steps(steps, early, &segment, preparer.buffers, &context):
        return False
    return prepare_text(preparer, segment, True, context.first, context.continues)


cdef bint prepare_text(Preparer* preparer, TracedText source, bint late, bint first, bint continues) noexcept nogil:
    """Appends to `out` and `found`. False if memory ran out, or the call was interrupted."""
    cdef Search search = Search(
        preparer.specials, &preparer.specials.early, preparer.actions, preparer.interrupt, source.text, source.length,
        True, 0, 0, 0,
    )
    cdef StepContext context = StepContext(first, continues, &preparer.scratch, preparer.interrupt)
    cdef Match match
    cdef size_t at
    if late:
        search.trie, search.blank_is_space = &preparer.specials.late, not preparer.normalization.marks_spaces_early
    while True:
        at = search.done
        match = next_token(&search)
        if at < match.start and not add_segment(preparer, part_of(source, at, match.start), late, context):
            return False
        if match.token < 0:
            return True
        if not add_found(preparer, part_of(source, match.start, match.end), match.token):
            return False
        if should_stop_at(preparer.interrupt, preparer.found_count):
            return False
        context.first = context.continues = False


cdef inline void trim_preparer(Preparer* preparer) noexcept nogil:
    cdef size_t i
    for i in range(4):
        trim_text_buffer(&preparer.buffers[i])
    trim_text_buffer(&preparer.out)
    trim(&preparer.found)
    trim(&preparer.scratch)


cdef void release_preparer(Preparer* preparer) noexcept nogil:
    cdef size_t i
    for i in range(4):
        release_text_buffer(&preparer.buffers[i])
    release_text_buffer(&preparer.out)
    release(&preparer.found)
    release(&preparer.scratch)
