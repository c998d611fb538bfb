# sentencepiece's rules as tokenizers applies them. That is not as sentencepiece does.
#
# A grapheme cluster of under 6 bytes is replaced whole by the shortest rule that starts it. All other text goes
# a character at a time, so clusters are looked for only around the characters that can join one.

cdef enum:
    # The kinds of character in Unicode's rules for grapheme clusters, as in _compile/character_maps.py
    G_OTHER, G_CR, G_LF, G_CONTROL, G_PREPEND, G_L, G_V, G_T, G_LV, G_LVT, G_PICTOGRAPH, G_CONSONANT
    G_SPACING_MARK, G_JOINER, G_LINKER, G_CONJUNCT_EXTEND, G_EXTEND  # these join whatever is before them


cdef struct Precompiled:
    const CharacterMap* map
    const RuleTrie* rules
    uint8_t* kinds  # by code point


cdef struct Alignment:
    # tokenizers gives traces by counting characters, which goes its own way around a deletion.
    size_t at  # the next character of the source to give its trace
    size_t last_start  # of the last character in the output
    bint last_is_extra  # that one stands for no character of the source


cdef inline bint joins_hangul(uint8_t before, uint8_t after) noexcept nogil:
    if before == G_L:
        return G_L <= after <= G_LVT and after != G_T
    return (after == G_T and G_V <= before <= G_LVT) or (after == G_V and (before == G_V or before == G_LV))


cdef size_t cluster_end(const uint8_t* kinds, TracedText source, size_t at) noexcept nogil:
    """Pairs of flags are left out, since they make no cluster of under 6 bytes."""
    cdef uint8_t before, kind = kinds[decode_character(source.text + at)]
    cdef bint in_picture = False, in_conjunct = False, linked = False, joins
    while True:
        in_picture = kind == G_PICTOGRAPH or (in_picture and kind >= G_JOINER and before != G_JOINER)
        in_conjunct = kind == G_CONSONANT or (in_conjunct and G_JOINER <= kind <= G_CONJUNCT_EXTEND)
        linked = in_conjunct and kind != G_CONSONANT and (linked or kind == G_LINKER)
        at += character_size(source.text[at])
        if at == source.length:
            return at
        before, kind = kind, kinds[decode_character(source.text + at)]
        if G_CR <= before <= G_CONTROL or G_CR <= kind <= G_CONTROL:
            joins = before == G_CR and kind == G_LF
        else:
            joins = kind >= G_SPACING_MARK or before == G_PREPEND or joins_hangul(before, kind)
            joins |= (linked and kind == G_CONSONANT) or (in_picture and before == G_JOINER and kind == G_PICTOGRAPH)
        if not joins:
            return at


cdef bint replace_aligned(
    TextBuffer* out, TracedText source, Alignment* alignment, const uint8_t* old, size_t old_size, Rule rule
) noexcept nogil:
    cdef size_t i, at = 0, left = 0
    if source.traces == NULL:
        return extend(out, rule.text, rule.size, False)
    for i in range(old_size):
        left += not is_continuation(old[i])
    while at < rule.size:
        alignment.last_start, alignment.last_is_extra = out.size, left == 0
        if not append_aligned(out, source, &alignment.at, decode_character(rule.text + at), left != 0):
            return False
        at, left = at + character_size(rule.text[at]), left - (left != 0)
    while left and out.size and alignment.at < source.length:
        for i in range(alignment.last_start, out.size if alignment.last_is_extra else 0):
            (<Trace*>out.traces.data)[i] = source.traces[alignment.at]
        alignment.at += character_size(source.text[alignment.at])
        left, alignment.last_is_extra = left - 1, False
    return True


cdef bint add_cluster(
    const Precompiled* step, TracedText source, size_t at, size_t end, TextBuffer* out, Alignment* alignment
) noexcept nogil:
    cdef const uint8_t* text = source.text
    cdef const CharacterMap* map = step.map
    cdef Rule rule = Rule(0, NULL, 0)
    cdef size_t size, entry
    cdef bint in_syllable = at and joins_hangul(
        step.kinds[decode_character(text + previous_character(text, at))], step.kinds[decode_character(text + at)]
    )
    if character_size(text[at]) < end - at < 6 and not in_syllable:
        rule = find_rule(step.rules, text + at, end - at, False)
    if rule.length:
        return replace_aligned(out, source, alignment, text + at, end - at, rule)
    while at < end:
        size, entry = character_size(text[at]), map.entries[decode_character(text + at)] & ~NEEDS_CONTEXT
        rule = Rule(size, text + at, size)
        if entry:
            entry -= FIRST_REPLACEMENT
            rule.text, rule.size = map.pool + map.starts[entry], map.starts[entry + 1] - map.starts[entry]
        if not replace_aligned(out, source, alignment, text + at, size, rule):
            return False
        at += size
    return True


cdef int apply_precompiled(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const Precompiled* step = <const Precompiled*>data
    cdef Alignment alignment = Alignment(0, 0, False)
    cdef size_t at = 0, end, start, count = 0
    while at < source.length:
        if source.traces == NULL or alignment.at == at:
            end = at
            if not copy_unmapped(step.map, source, &at, out, context.interrupt):
                return STEP_FAILED
            if at == source.length:
                break
            # The character before one that joins was copied too soon.
            if at > end and step.kinds[decode_character(source.text + at)] >= G_SPACING_MARK:
                start = previous_character(source.text, at)
                out.size, at = out.size - (at - start), start
            alignment.at = at
            alignment.last_is_extra &= at == end
        end, count = cluster_end(step.kinds, source, at), count + 1
        if not add_cluster(step, source, at, end, out, &alignment) or should_stop_at(context.interrupt, count):
            return STEP_FAILED
        at = end
    return CHANGED


cdef bint precompiled_keeps_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const Precompiled* step = <const Precompiled*>data
    # No rule starts with the right character, so no mark after it changes it.
    cdef size_t root = rule_base(step.rules.units[0], 0)
    if right >= 0x80 or has_label(step.rules, root ^ right, right):
        return False
    return neither_is_mapped(step.map, left, right)


cdef bint blanks_newline(const void* data, uint32_t point) noexcept nogil:
    """Any other character could start a longer cluster."""
    return point == c"\n" and maps_to_space((<const Precompiled*>data).map, point)


@cython.final
cdef class PrecompiledStep(CharacterMapStep):
    """`kinds` has the edges of each kind's set."""

    cdef Precompiled step
    cdef CompiledRules rules

    def __cinit__(self, dict replaced, removed, spaced, CompiledRules rules not None, list kinds not None):
        cdef size_t kind
        self.rules, self.step = rules, Precompiled(&self.map, &rules.trie, <uint8_t*>map_memory(FIRST_CONTINUATION))
        if self.step.kinds == NULL:
            raise MemoryError("Could not allocate memory for the normalizer.")
        for kind, edges in enumerate(kinds):
            for start, end in zip(edges[::2], edges[1::2]):
                if 0 <= start < end <= FIRST_CONTINUATION:
                    memset(self.step.kinds + <size_t>start, kind, end - start)
            if kind >= G_SPACING_MARK or kind == G_PREPEND or kind == G_CR:
                self.fill(edges, NEEDS_CONTEXT, 0xFFFF)
        self.functions = StepFunctions(&self.step, apply_precompiled, precompiled_keeps_apart, 0, NULL, blanks_newline)

    def __dealloc__(self):
        unmap_memory(self.step.kinds, FIRST_CONTINUATION)
