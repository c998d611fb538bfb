# Where each token lies in the caller's text. The text is shaped again, keeping each byte's origin,
# and the tokens are laid along the result.

cdef struct Layout:
    const uint32_t* ids
    size_t count
    const uint32_t* gaps  # the start and end of each stretch that the pattern skipped, and then NO_ID
    int64_t* spans
    size_t placed


cdef bint trace_text(const Kernel* kernel, const Text* text, Draft* draft) noexcept nogil:
    """Writes the text as UTF-8, with each byte's character as its origin."""
    cdef size_t size = most_bytes(text), at = 0, i
    cdef uint32_t unit = 0, units
    if not reserve(&draft.text, size + PADDING) or not reserve(&draft.origins, (size + 4) * sizeof(Origin)):
        return False
    cdef Origin* origins = <Origin*>draft.origins.data
    draft.size = copy_text(kernel, text, draft.text.data)
    if text.form == ASCII:
        for unit in range(draft.size):
            origins[unit] = Origin(unit, unit + 1)
        return True
    while at < draft.size:
        size = character_size(draft.text.data[at])
        # Two surrogates in the str make one character.
        units = 1 + (size == 4 and unit_at(text, unit) < 0x10000)
        for i in range(4):
            origins[at + i] = Origin(unit, unit + units)
        at += size
        unit += units
    return True


cdef void place_tokens(const Request* request, const Shaper* shaper, int64_t base, Layout* layout) noexcept nogil:
    cdef const Tables* tables = request.tables
    cdef const uint8_t* text = shaper.out.text.data
    cdef const Origin* origins = <Origin*>shaper.out.origins.data
    cdef const Found* found = <Found*>shaper.found.data
    cdef size_t at = TEXT_START, size = shaper.out.size, next_found = 0, matched
    cdef Spelling token
    cdef Origin origin
    while layout.placed < layout.count:
        # Found again, since one id can stand for several texts.
        if next_found < shaper.found_count and found[next_found].match.start <= at:
            origin, at = found[next_found].origin, found[next_found].match.end
            next_found += 1
        elif at >= size:
            return
        elif unlikely(at - TEXT_START == layout.gaps[0]):
            at = TEXT_START + layout.gaps[1]
            layout.gaps += 2
            continue
        else:
            token = spell(tables, request.specials, layout.ids[layout.placed])
            if unlikely(token.length == 0):  # only from forged tables
                token = Spelling(text + at, 1, False)
            # A token that is a whole piece may hold a byte that is otherwise dropped.
            if is_dropped(tables, text[at]) and text[at] != token.text[0]:
                at += 1
                continue
            origin.start, matched = origins[at].start, 0
            while tables.drops_bytes and matched < token.length and at < size:
                matched += text[at] == token.text[matched]
                at += 1
            at = min(at + token.length - matched, size)
            origin.end = origins[at - 1].end
        layout.spans[2 * layout.placed] = base + origin.start
        layout.spans[2 * layout.placed + 1] = base + origin.end
        layout.placed += 1


cdef bint find_spans(
    const Request* request, const Shape* shape, const Text* text, Layout layout, Watch* watch
) noexcept nogil:
    """A stretch at a time, since origins take eight times the room of text."""
    cdef Shaper shaper
    cdef Draft traced
    cdef Text stretch
    cdef size_t start = 0, end
    cdef bint done = True, continues = request.continues
    memset(&shaper, 0, sizeof(Shaper))
    memset(&traced, 0, sizeof(Draft))
    while done and start < text.length:
        end = next_distant_division(request, text, start + TASK_UNITS // 8, watch)
        stretch = slice_text(text, start, end)
        done = not should_stop(watch) and start_shaper(&shaper, request, watch)
        done = done and trace_text(request.kernel, &stretch, &traced)
        shaper.shape, shaper.found_count = shape, 0
        done = done and shape_text(&shaper, content_of(&traced, True), False, not continues, continues)
        if done:
            place_tokens(request, &shaper, start, &layout)
        start, continues = end, True
    release_shaper(&shaper)
    release_draft(&traced)
    return done


def encode_with_spans(Engine engine not None, string, allowed_special, bint continues=False):
    """Returns uint32 ids, and for each the int64 start and end of the characters that it touches.

    `continues` if the string was divided from a longer text.
    """
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Request request = engine.request_for(policy)
    cdef Text text
    cdef list skipped = [], errors = []
    cdef size_t interrupted = False
    cdef Watch watch
    cdef bint done
    require_str(string, &text)
    request.continues = continues
    cdef Block ids = encode_to_block(engine, policy, string, skipped, continues)
    cdef size_t count = ids.size // sizeof(uint32_t)
    cdef Block spans = zeroed_block(2 * count * sizeof(int64_t)), gaps = uint32_block([*skipped, NO_ID])
    cdef Layout layout = Layout(
        <uint32_t*>ids.buffer.data, count, <uint32_t*>gaps.buffer.data, <int64_t*>spans.buffer.data, 0
    )
    if text.length <= SHORT_TEXT:
        done = find_spans(&request, &engine.shape, &text, layout, NULL)
    else:
        watch = start_watch(&interrupted, <PyObject*>errors)
        with nogil:
            done = find_spans(&request, &engine.shape, &text, layout, &watch)
    if errors:
        raise errors.pop()
    if not done:
        raise MemoryError("Could not allocate memory for the offsets. Pass less text at a time.")
    return ids, spans
