# sentencepiece's own normalizer: its compiled rules, and its options for white space.

cdef struct SentencePieceOptions:
    const RuleTrie* rules
    const Unit* symbols  # the user's, which no rule changes
    const uint32_t* symbol_values
    bint adds_space, space_last, collapses, escapes
    bint divides
    uint8_t ascii[0x81]  # see `note_ascii`
    # By byte: the one byte that it becomes, if the next one `ends_rules`; or else 0.
    uint8_t alone[256]
    uint8_t ends_rules[256]


cdef inline Rule next_unit(const SentencePieceOptions* options, const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t i, size = 0
    cdef uint32_t node = 0
    for i in range(length):
        node = child_of(options.symbols, node, text[i])
        if not node:
            break
        size = i + 1 if options.symbol_values[node] != NO_ID else size
    cdef Rule rule = Rule(0, NULL, 0) if size else find_rule(options.rules, text, length, True)
    size = size or character_size(text[0])
    return rule if rule.length else Rule(size, text, size)


cdef inline size_t last_space_size(const SentencePieceOptions* options, const TextBuffer* out) noexcept nogil:
    if out.size and out.text.data[out.size - 1] == c" ":
        return 1
    if not options.escapes or out.size < 3:
        return 0
    return 3 if memcmp(out.text.data + out.size - 3, b"\xe2\x96\x81", 3) == 0 else 0


cdef inline bint copy_simple_bytes(
    const SentencePieceOptions* options, TracedText source, size_t* start, TextBuffer* out, bint* after_space
) noexcept nogil:
    """Takes some of the ASCII that needs no search. False if memory ran out."""
    cdef size_t at = start[0], size = out.size, stop = min(at + 1024, source.length - 1)
    cdef uint8_t byte, is_blank, was_blank = after_space[0], blank = c" " if options.collapses else 0
    if not reserve(&out.text, size + 1024 + PADDING):
        return False
    if source.traces != NULL and not reserve(&out.traces, (size + 1024) * sizeof(Trace)):
        return False
    cdef uint8_t* text = out.text.data
    while at < stop:
        byte = options.alone[source.text[at]] & options.ends_rules[source.text[at + 1]]
        if not byte:
            break
        text[size] = byte
        if source.traces != NULL:
            (<Trace*>out.traces.data)[size] = source.traces[at]
        is_blank = byte == blank
        size += 1 ^ (is_blank & was_blank)
        was_blank = is_blank
        at += 1
    start[0] = at
    out.size = size
    after_space[0] = was_blank
    return True


cdef int normalize_as_sentencepiece(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const SentencePieceOptions* options = <const SentencePieceOptions*>data
    cdef size_t at = 0, step = 0, i
    cdef bint after_space = options.collapses and not context.continues, started = context.continues
    cdef uint32_t end = trace_of(source).end
    cdef Rule unit
    while at < source.length:
        if started and source.text[at] < 0x80 and not copy_simple_bytes(options, source, &at, out, &after_space):
            return STEP_FAILED
        unit, step = next_unit(options, source.text + at, source.length - at), step + 1
        if not started and not (options.collapses and unit.size == 1 and unit.text[0] == c" "):
            started = True
            if options.adds_space and not options.space_last:
                if not append_instead(out, part_of(source, at, at + 1), b" ", 1):
                    return STEP_FAILED
        while after_space and unit.size and unit.text[0] == c" ":
            unit.text, unit.size = unit.text + 1, unit.size - 1
        if unit.size:
            after_space = options.collapses and unit.text[unit.size - 1] == c" "
            if not append_instead(out, part_of(source, at, at + 1), unit.text, unit.size):
                return STEP_FAILED
        at += unit.length
        if should_stop_at(context.interrupt, step):
            return STEP_FAILED
    while options.collapses and last_space_size(options, out):
        out.size -= last_space_size(options, out)
        end = (<Trace*>out.traces.data)[out.size].start if source.traces != NULL else 0
    if started and options.adds_space and options.space_last:
        if not append_instead(out, part_of(source, 0, 1), b" ", 1):
            return STEP_FAILED
        if source.traces != NULL:
            (<Trace*>out.traces.data)[out.size - 1].start = end
    # In sentencepiece, a span ends where the next starts.
    for i in range(out.size if source.traces != NULL else 0, 0, -1):
        (<Trace*>out.traces.data)[i - 1].end, end = end, (<Trace*>out.traces.data)[i - 1].start
    return CHANGED


cdef bint sentencepiece_keeps_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    """Only a space that is in no rule, after a letter or a sign that is no rule's end."""
    cdef const SentencePieceOptions* options = <const SentencePieceOptions*>data
    cdef uint8_t byte = left
    if not options.divides or right != c" " or not 0x20 < left < 0x7F or options.ascii[left] & 2:
        return False
    return not find_rule(options.rules, &byte, 1, False).length


@cython.final
cdef class SentencePieceStep(NormalizerStep):
    cdef SentencePieceOptions options
    cdef CompiledRules rules
    cdef ByteTrie symbols

    def __cinit__(
        self, CompiledRules rules not None, symbols, bint adds_space, bint space_last, bint collapses, bint escapes
    ):
        cdef SentencePieceOptions* options = &self.options
        self.rules, self.symbols = rules, ByteTrie({symbol.encode(): 0 for symbol in symbols})
        options.rules, options.symbols, options.symbol_values = &rules.trie, self.symbols.units, self.symbols.values
        options.adds_space, options.space_last = adds_space, space_last
        options.collapses, options.escapes = collapses, escapes
        rules.note_ascii(options.ascii)
        options.divides = not (space_last or options.ascii[0x20] or any([" " in symbol for symbol in symbols]))
        self.find_simple_bytes()
        self.functions = StepFunctions(options, normalize_as_sentencepiece, sentencepiece_keeps_apart, 0, NULL, NULL)

    cdef void find_simple_bytes(self) noexcept:
        cdef SentencePieceOptions* options = &self.options
        cdef Rule rule
        cdef uint8_t byte
        for byte in range(0x80):
            rule = next_unit(options, &byte, 1)
            if rule.size == 1 and not child_of(options.symbols, 0, byte):
                options.alone[byte] = rule.text[0]
            options.ends_rules[byte] = 0 if options.ascii[byte] & 2 else 0xFF
