# Where each token lies in the caller's text. The text is prepared again, keeping each byte's origin,
# and the tokens are laid along the result.

cdef struct SpanWriter:
    const uint32_t* ids
    size_t count
    int64_t* spans
    uint32_t* words  # for each id, the number of its piece or added token; NULL if nobody asks
    size_t placed
    uint32_t word


cdef bint trace_text(const Kernel* kernel, const Text* text, TextBuffer* out) noexcept nogil:
    """Writes the text as UTF-8, with each byte's character as its origin."""
    cdef size_t size = most_bytes(text), at = 0, i
    cdef uint32_t unit = 0, units
    if not reserve(&out.text, size + PADDING) or not reserve(&out.origins, (size + 4) * sizeof(Origin)):
        return False
    cdef Origin* origins = <Origin*>out.origins.data
    out.size = copy_text(kernel, text, out.text.data)
    if text.form == ASCII:
        for unit in range(out.size):
            origins[unit] = Origin(unit, unit + 1)
        return True
    while at < out.size:
        size = character_size(out.text.data[at])
        # Two surrogates in the str make one character.
        units = 1 + (size == 4 and unit_at(text, unit) < 0x10000)
        for i in range(4):
            origins[at + i] = Origin(unit, unit + units)
        at += size
        unit += units
    return True


cdef bint find_pieces(
    const Request* request, Preparer* preparer, SplitMemory* memory, Buffer* ends, bint wanted
) noexcept nogil:
    """Writes the ends of the pieces and gaps in the prepared text if they are `wanted`, and then MAX_STAGED."""
    cdef const FoundToken* found = <FoundToken*>preparer.found.data
    cdef size_t segment, count, at = TEXT_START, end, written = 0
    cdef SplitCursor cursor
    for segment in range(preparer.found_count + 1 if wanted else 0):
        end = found[segment].match.start if segment < preparer.found_count else preparer.out.size
        cursor = start_split(preparer.out.text.data, at, end, memory, preparer.interrupt)
        while at < end:
            if not reserve(ends, 4 * (written + SPLIT_PIECES)):
                return False
            count = request.splitter.split(request.splitter.data, &cursor, <uint32_t*>ends.data + written)
            if not count:
                return False
            written += count
            at = (<uint32_t*>ends.data)[written - 1] & MAX_STAGED
        at = found[segment].match.end if segment < preparer.found_count else at
    if not reserve(ends, 4 * (written + 1)):
        return False
    (<uint32_t*>ends.data)[written] = MAX_STAGED
    return True


cdef void place_tokens(
    const Request* request, const Preparer* preparer, const uint32_t* ends, int64_t base, SpanWriter* writer
) noexcept nogil:
    cdef const Model* model = request.model
    cdef const uint8_t* text = preparer.out.text.data
    cdef const Origin* origins = <Origin*>preparer.out.origins.data
    cdef const FoundToken* found = <FoundToken*>preparer.found.data
    cdef size_t at = TEXT_START, size = preparer.out.size, next_found = 0, length
    cdef Origin origin
    cdef uint32_t word
    while writer.placed < writer.count:
        while ends[0] & MAX_STAGED <= at and ends[0] != MAX_STAGED:
            writer.word += not ends_gap(ends[0])
            ends += 1
        word = writer.word
        # Added tokens are searched for again, since one id can stand for several texts.
        if next_found < preparer.found_count and found[next_found].match.start <= at:
            origin, at = found[next_found].origin, found[next_found].match.end
            next_found += 1
            if found[next_found - 1].match.token < 0:
                continue
            writer.word += 1
        elif at >= size:
            return
        elif unlikely(ends_gap(ends[0])):
            at = ends[0] & MAX_STAGED
            continue
        else:
            length = model.token_length(model.data, writer.ids[writer.placed], text + at, size - at)
            if not length:
                at += 1
                continue
            origin = Origin(origins[at].start, origins[at + length - 1].end)
            at += length
        writer.spans[2 * writer.placed] = base + origin.start
        writer.spans[2 * writer.placed + 1] = base + origin.end
        if writer.words != NULL:
            writer.words[writer.placed] = word
        writer.placed += 1


cdef bint find_spans(
    const Request* request, const Text* text, SpanWriter writer, InterruptCheck* interrupt
) noexcept nogil:
    """A segment at a time, since origins take eight times the room of text."""
    cdef Preparer preparer
    cdef TextBuffer traced
    cdef SplitMemory memory
    cdef Buffer ends = Buffer(NULL, 0)
    cdef Text segment
    cdef size_t start = 0, end
    cdef bint done = True, continues = request.continues
    memset(&preparer, 0, sizeof(Preparer))
    memset(&traced, 0, sizeof(TextBuffer))
    memset(&memory, 0, sizeof(SplitMemory))
    while done and start < text.length:
        end = next_distant_division(request, text, start + TASK_UNITS // 8, interrupt)
        segment = slice_text(text, start, end)
        done = not should_stop(interrupt) and start_preparer(&preparer, request, interrupt)
        done = done and trace_text(request.kernel, &segment, &traced)
        done = done and prepare(&preparer, content_of(&traced, True), continues)
        done = done and find_pieces(request, &preparer, &memory, &ends, request.splitter.drops or writer.words != NULL)
        if done:
            place_tokens(request, &preparer, <uint32_t*>ends.data, start, &writer)
        start, continues = end, True
    release_preparer(&preparer)
    release_text_buffer(&traced)
    release_split_memory(&memory)
    release(&ends)
    return done


cdef tuple spans_of(Engine engine, Policy policy, string, Block ids, bint continues, bint with_words):
    cdef Request request = engine.request_for(policy)
    cdef Text text
    cdef list errors = []
    cdef size_t interrupted = False, count = ids.size // sizeof(uint32_t)
    cdef InterruptCheck interrupt
    cdef bint done
    require_str(string, &text)
    request.continues, request.normalization = continues, &engine.normalizer.normalization
    cdef Block spans = zeroed_block(2 * count * sizeof(int64_t)), words = zeroed_block(ids.size if with_words else 0)
    cdef SpanWriter writer = SpanWriter(<uint32_t*>ids.buffer.data, count, <int64_t*>spans.buffer.data, NULL, 0, 0)
    if with_words:
        writer.words = <uint32_t*>words.buffer.data
    if is_short(engine, &text):
        done = find_spans(&request, &text, writer, NULL)
    else:
        interrupt = start_interrupt_check(&interrupted, <PyObject*>errors)
        with nogil:
            done = find_spans(&request, &text, writer, &interrupt)
    if errors:
        raise errors.pop()
    if not done:
        raise MemoryError("Could not allocate memory for the offsets. Pass less text at a time.")
    return ids, spans, words


def encode_with_spans(Engine engine not None, string, allowed_special, bint continues=False):
    """Returns uint32 ids, and for each the int64 start and end of the characters that it touches.

    `continues` if the string was divided from a longer text.
    """
    if engine.piece_model is not None:
        return piecewise_spans(engine.exact(), string, allowed_special, continues)[:2]
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Text text
    require_str(string, &text)
    return spans_of(engine, policy, string, encode_to_block(engine, policy, string, continues), continues, False)[:2]


def align(Engine engine not None, string):
    """The int64 offsets and the uint32 word ids that tokenizers gives a text, before any post-processor."""
    cdef Engine exact = engine.exact()
    if engine.piece_model is not None:
        return piecewise_spans(exact, string, "all", False)[1:]
    cdef Policy policy = engine.specials.lenient("all")
    cdef Text text
    require_str(string, &text)
    return spans_of(exact, policy, string, encode_to_block(engine, policy, string, False), False, True)[1:]
