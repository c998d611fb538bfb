# Preparing text for the splitter: finding the added tokens, and normalizing the segments between them.
#
# Added tokens are searched for twice: in the caller's text, and then, for those that are marked as
# normalized, in each segment after the early steps.

cdef struct Preparer:
    const Normalization* normalization
    const SpecialTable* specials
    const uint8_t* actions
    Trust trust  # of the section
    InterruptCheck* interrupt
    TextBuffer out
    Buffer found  # each Match in the prepared text; one with no token and no text only ends a piece of a presplit
    size_t found_count
    bint opens_document
    bint aligns_exactly  # as in StepContext
    Fault fault
    Buffer scratch
    Buffer traces
    TextBuffer buffers[4 + 2 * MAX_PRESPLITS]  # two for the early steps, the late ones, and those after each presplit
    SplitMemory split_memory[MAX_PRESPLITS + 1]  # the last is for the other steps


cdef inline bint add_match(Preparer* preparer, Match match) noexcept nogil:
    if not reserve(&preparer.found, (preparer.found_count + 1) * sizeof(Match)):
        return False
    (<Match*>preparer.found.data)[preparer.found_count] = match
    preparer.found_count += 1
    return True


cdef bint add_found(Preparer* preparer, TracedText source, int32_t token) noexcept nogil:
    # Many tokens can take the same white space, so a placeholder stands for it.
    cdef bint strips = preparer.specials.flags[token] & (LSTRIP | RSTRIP)
    cdef Match match = Match(preparer.out.size, preparer.out.size + (1 if strips else source.length), token)
    if not add_match(preparer, match):
        return False
    return append_instead(&preparer.out, source, b"?", 1) if strips else append(&preparer.out, source)


cdef bint add_pieces(
    Preparer* preparer, TracedText text, size_t step, size_t depth, StepContext context
) noexcept nogil:
    """Runs the presplit at `step`, and the steps after it on each piece."""
    cdef const SplitFunctions* splitter = preparer.normalization.steps[step].presplit
    cdef SplitCursor cursor = start_split(text.text, 0, text.length, &preparer.split_memory[depth], preparer.interrupt)
    cdef uint32_t ends[SPLIT_PIECES]
    cdef size_t i, count, at = 0
    if text.length > MAX_STAGED:
        preparer.fault.kind = TOO_LONG
        return False
    context.first = context.continues = False
    while at < text.length:
        count = splitter.split(splitter.data, &cursor, ends)
        if not count:
            preparer.fault = cursor.fault
            return False
        for i in range(count):
            if not ends_gap(ends[i]):
                if not add_late(preparer, part_of(text, at, ends[i]), step + 1, depth + 1, context):
                    return False
                if not add_match(preparer, Match(preparer.out.size, preparer.out.size, -1)):
                    return False
            at = ends[i] & MAX_STAGED
        if count > 64 and should_stop(preparer.interrupt):
            return False
    return True


cdef bint add_late(Preparer* preparer, TracedText text, size_t first, size_t depth, StepContext context) noexcept nogil:
    """Runs the steps from `first` on, after `depth` presplits."""
    cdef const StepFunctions* steps = &preparer.normalization.steps[0]
    cdef size_t stop = first, count = preparer.normalization.count
    while stop < count and steps[stop].presplit == NULL:
        stop += 1
    if not run_steps(steps + first, stop - first, &text, preparer.buffers + 2 + 2 * depth, &context):
        return False
    return append(&preparer.out, text) if stop == count else add_pieces(preparer, text, stop, depth, context)


cdef inline bint add_segment(Preparer* preparer, TracedText segment, bint late, StepContext context) noexcept nogil:
    cdef const StepFunctions* steps = &preparer.normalization.steps[0]
    cdef size_t early = preparer.normalization.early_count
    if late:
        return add_late(preparer, segment, early, 0, context)
    if not run_steps(steps, early, &segment, preparer.buffers, &context):
        return False
    return prepare_text(preparer, segment, True, context.first, context.continues)


cdef bint prepare_text(Preparer* preparer, TracedText source, bint late, bint first, bint continues) noexcept nogil:
    cdef Search search = Search(
        preparer.specials, &preparer.specials.early, preparer.actions, preparer.interrupt, &preparer.trust, source,
        True, 0, 0, 0, CharacterCursor(0, 0),
    )
    cdef StepContext context = StepContext(
        first, continues, preparer.opens_document, preparer.aligns_exactly, &preparer.scratch,
        &preparer.split_memory[MAX_PRESPLITS], &preparer.fault, preparer.interrupt,
    )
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


cdef inline bint prepare(Preparer* preparer, TracedText source, bint continues) noexcept nogil:
    """Appends to `out`, and fills `found`. False after a fault, or if the call was interrupted."""
    preparer.found_count, preparer.opens_document, preparer.fault.kind = 0, not continues, NO_MEMORY
    return prepare_text(preparer, source, False, not continues, continues)


cdef inline void trim_preparer(Preparer* preparer, size_t presplits) noexcept nogil:
    cdef size_t i
    for i in range(4 + 2 * presplits):
        trim_text_buffer(&preparer.buffers[i])
    for i in range(presplits):
        trim_split_memory(&preparer.split_memory[i])
    trim_split_memory(&preparer.split_memory[MAX_PRESPLITS])
    trim_text_buffer(&preparer.out)
    trim(&preparer.found)
    trim(&preparer.scratch)
    trim(&preparer.traces)


cdef void release_preparer(Preparer* preparer) noexcept nogil:
    cdef size_t i
    for i in range(4 + 2 * MAX_PRESPLITS):
        release_text_buffer(&preparer.buffers[i])
    for i in range(MAX_PRESPLITS + 1):
        release_split_memory(&preparer.split_memory[i])
    release_text_buffer(&preparer.out)
    release(&preparer.found)
    release(&preparer.scratch)
    release(&preparer.traces)
