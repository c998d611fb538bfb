# The four normal forms, by tables that Python makes for the version of Unicode that the model goes by.
#
# Nearly all text is normal already, so the work is to pass over it. Only a *cluster*, a character
# and those that may join it, with something doubtful in it is decomposed and composed again.

cdef enum:
    NORMALIZED_POINTS = 0x30000  # no higher character is affected
    # Flags, above a character's combining class
    CHANGES = 0x100  # may not be normal
    JOINS = 0x200  # belongs to the cluster before it
    COMPOSES = 0x400  # a character after it can change it
    POINT_BITS = 21
    IS_EXTRA = 1 << POINT_BITS  # in a key: not the first of the characters that one decomposes to
    SHORT_RUN = 256  # of marks; a longer one is sorted in linear time
    # Hangul is composed by arithmetic.
    SYLLABLES = 0xAC00
    LEADS = 0x1100
    VOWELS = 0x1161
    TRAILS = 0x11A7  # one before the first, since a syllable may have none


cdef struct Sequences:
    # Code points in order, and for each a segment of the pool.
    const uint32_t* points
    size_t count
    const uint32_t* starts
    const uint32_t* pool


cdef struct NormalForm:
    const uint16_t* flags  # by code point
    bint composes
    Sequences decompositions  # in full
    Sequences compositions  # pairs: a second character, and what the two make
    # By the first two bytes of a character that changes or joins, a bit for each eighth of the third's range.
    uint8_t doubtful[1 << 16]


cdef inline uint32_t flags_of(const NormalForm* form, uint32_t point) noexcept nogil:
    return form.flags[point] if point < NORMALIZED_POINTS else 0


cdef inline size_t sequence_of(const Sequences* table, uint32_t point, const uint32_t** found) noexcept nogil:
    cdef Py_ssize_t at = find_sorted(table.points, table.count, point)
    if at < 0:
        return 0
    found[0] = table.pool + table.starts[at]
    return table.starts[at + 1] - table.starts[at]


cdef uint32_t composite(const NormalForm* form, uint32_t first, uint32_t second) noexcept nogil:
    """0 if there is none."""
    cdef const uint32_t* pairs = NULL
    cdef size_t i
    if not flags_of(form, first) & COMPOSES:
        return 0
    if LEADS <= first < LEADS + 19:
        return SYLLABLES + ((first - LEADS) * 21 + second - VOWELS) * 28 if VOWELS <= second < VOWELS + 21 else 0
    if SYLLABLES <= first < SYLLABLES + 19 * 21 * 28:
        return first + second - TRAILS if TRAILS < second < TRAILS + 28 else 0
    for i in range(0, sequence_of(&form.compositions, first, &pairs), 2):
        if pairs[i] == second:
            return pairs[i + 1]
    return 0


cdef int compare_keys(const void* a, const void* b) noexcept nogil:
    return (load64(a) > load64(b)) - (load64(a) < load64(b))


cdef void sort_long_run(uint64_t* keys, size_t count, uint64_t* spare) noexcept nogil:
    """A counting sort by combining class, which keeps the order within a class."""
    cdef size_t starts[257]
    cdef size_t i
    memset(starts, 0, sizeof(starts))
    for i in range(count):
        starts[(keys[i] >> 56) + 1] += 1
    for i in range(256):
        starts[i + 1] += starts[i]
    for i in range(count):
        spare[starts[keys[i] >> 56]] = keys[i]
        starts[keys[i] >> 56] += 1
    memcpy(keys, spare, count * sizeof(uint64_t))


cdef Py_ssize_t decompose(
    const NormalForm* form, TracedText cluster, Buffer* scratch, InterruptCheck* interrupt
) noexcept nogil:
    """Writes keys in canonical order: combining class, place, code point. Returns how many, or -1."""
    cdef size_t at = 0, count = 0, i, size, run = 0, step = 0
    cdef uint32_t point
    cdef const uint32_t* points
    cdef uint64_t* keys = NULL
    while at < cluster.length:
        point = decode_character(cluster.text + at)
        at += character_size(cluster.text[at])
        points = &point
        size = sequence_of(&form.decompositions, point, &points) or 1
        step += 1
        if not reserve(scratch, (count + size) * sizeof(uint64_t)) or should_stop_at(interrupt, step):
            return -1
        keys = <uint64_t*>scratch.data
        for i in range(size):
            keys[count] = <uint64_t>(flags_of(form, points[i]) & 0xFF) << 56 | count << POINT_BITS + 1 | points[i]
            keys[count] |= IS_EXTRA if i else 0
            count += 1
    for i in range(count + 1):
        if i == count or not keys[i] >> 56:
            if i > run + SHORT_RUN:
                if not reserve(scratch, (count + i - run) * sizeof(uint64_t)):
                    return -1
                keys = <uint64_t*>scratch.data
                sort_long_run(keys + run, i - run, keys + count)
            elif i > run + 1:
                qsort(keys + run, i - run, sizeof(uint64_t), compare_keys)
            run = i + 1
    return count


cdef Py_ssize_t normalize_cluster(
    const NormalForm* form, TracedText cluster, Buffer* scratch, InterruptCheck* interrupt
) noexcept nogil:
    """Writes each character to `scratch`, below how many of the cluster's it replaces. Returns their number, or -1."""
    cdef Py_ssize_t i, count = decompose(form, cluster, scratch, interrupt), kept = 0, starter = -1
    cdef uint64_t* keys = <uint64_t*>scratch.data
    cdef uint32_t point, combining, last_combining = 0, joined
    cdef uint64_t replaced
    if count < 0:
        return -1
    for i in range(count):
        if should_stop_at(interrupt, i):
            return -1
        point, combining = keys[i] & (1 << POINT_BITS) - 1, keys[i] >> 56
        replaced = <uint64_t>(not keys[i] & IS_EXTRA) << 32
        if form.composes and starter >= 0 and (starter == kept - 1 or last_combining < combining):
            joined = composite(form, <uint32_t>keys[starter], point)
            if joined:
                keys[starter] = (keys[starter] >> 32 << 32) + replaced | joined
                continue
        starter = starter if combining else kept
        last_combining = combining
        keys[kept] = replaced | point
        kept += 1
    return kept


cdef bint is_unchanged(TracedText cluster, const uint64_t* keys, size_t count) noexcept nogil:
    cdef size_t i, at = 0
    for i in range(count):
        if at == cluster.length or decode_character(cluster.text + at) != <uint32_t>keys[i]:
            return False
        at += character_size(cluster.text[at])
    return at == cluster.length


cdef bint append_cluster(
    TextBuffer* out, TracedText cluster, uint64_t* keys, size_t count, bint aligns_exactly
) noexcept nogil:
    cdef uint8_t* text = <uint8_t*>keys
    cdef size_t i, at = 0
    if aligns_exactly and cluster.traces != NULL:
        for i in range(count):
            if not append_aligned(out, cluster, &at, <uint32_t>keys[i], keys[i] >> 32):
                return False
        return True
    # A key is wider than any character, so the text never overtakes the keys.
    for i in range(count):
        text = write_character(text, <uint32_t>keys[i])
    return append_instead(out, cluster, <uint8_t*>keys, text - <uint8_t*>keys)


cdef inline size_t next_doubtful(const NormalForm* form, TracedText source, size_t at) noexcept nogil:
    """The first character from `at` on that changes or joins."""
    cdef const uint8_t* text = source.text
    cdef size_t i, stop
    cdef uint32_t doubtful
    while at < source.length:
        stop = min(at + 16, source.length)
        doubtful = stop + 2 > source.length
        if not doubtful and (load64(text + at) | load64(text + at + 8)) & 0x8080808080808080ULL:
            for i in range(16):
                doubtful |= form.doubtful[load16(text + at + i)] >> (text[at + i + 2] >> 3 & 7)
        if doubtful & 1:
            for i in range(at, stop):
                if text[i] >= 0xC0 and flags_of(form, decode_character(text + i)) & (CHANGES | JOINS):
                    return i
        at = stop
    return at


cdef int normalize_form(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const NormalForm* form = <const NormalForm*>data
    cdef InterruptCheck* interrupt = context.interrupt
    cdef Buffer* scratch = context.scratch
    cdef size_t copied = 0, step = 0, start, at = next_doubtful(form, source, 0)
    cdef uint32_t flags, last_combining
    cdef Py_ssize_t size
    cdef uint64_t* keys
    cdef bint changes
    while at < source.length:
        flags = flags_of(form, decode_character(source.text + at))
        start = previous_character(source.text, at) if at and flags & JOINS else at
        changes, last_combining = False, 0
        while True:
            step += 1
            if should_stop_at(interrupt, step):
                return STEP_FAILED
            changes |= (flags & CHANGES != 0) | (0 < flags & 0xFF < last_combining)
            last_combining = flags & 0xFF
            at += character_size(source.text[at])
            flags = flags_of(form, decode_character(source.text + at)) if at < source.length else 0
            if not flags & JOINS:
                break
        size = normalize_cluster(form, part_of(source, start, at), scratch, interrupt) if changes else 0
        if size < 0:
            return STEP_FAILED
        if changes and not is_unchanged(part_of(source, start, at), <uint64_t*>scratch.data, size):
            if not append(out, part_of(source, copied, start)):
                return STEP_FAILED
            keys = <uint64_t*>scratch.data
            if not append_cluster(out, part_of(source, start, at), keys, size, context.aligns_exactly):
                return STEP_FAILED
            copied = at
        at = next_doubtful(form, source, at)
    if not copied:
        return UNCHANGED
    return CHANGED if append(out, part_of(source, copied, source.length)) else STEP_FAILED


cdef bint form_keeps_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const NormalForm* form = <const NormalForm*>data
    if is_surrogate(left) or flags_of(form, left) & (CHANGES | JOINS):
        return False
    return not flags_of(form, right) & (CHANGES | JOINS | COMPOSES)


@cython.final
cdef class UnicodeFormStep(NormalizerStep):
    """Made by `normal_forms.step_for`."""

    cdef NormalForm form
    cdef list arrays

    def __cinit__(self, dict combining, changing, joining, dict decompositions, dict compositions):
        cdef Block block = zeroed_block(NORMALIZED_POINTS * sizeof(uint16_t))
        cdef uint16_t* flags = <uint16_t*>block.buffer.data
        cdef uint8_t character[4]
        cdef uint32_t point
        cdef bint is_three
        self.arrays = [block]
        self.form.flags, self.form.composes = flags, len(compositions) != 0
        # Up to four characters compose to one.
        self.functions = StepFunctions(&self.form, normalize_form, form_keeps_apart, 16, NULL, NULL)
        if max(set(combining).union(changing, joining, compositions, decompositions)) >= NORMALIZED_POINTS:
            raise ValueError("This Python's Unicode normalizes characters that fastbpe does not know. Upgrade fastbpe.")
        for point, value in combining.items():
            flags[point] = value
        for points, value in ((changing, CHANGES), (joining, JOINS)):
            for point in points:
                flags[point] |= value
                is_three = write_character(character, point) - character == 3
                self.form.doubtful[load16(character)] |= 1 << (character[2] >> 3 & 7) if is_three else 0xFF
        hangul = [*range(LEADS, LEADS + 19), *range(SYLLABLES, SYLLABLES + 19 * 21 * 28, 28)]
        for point in [*compositions, *decompositions, *hangul]:
            flags[point] |= COMPOSES
        self.store(&self.form.decompositions, decompositions)
        self.store(&self.form.compositions, compositions)

    cdef int store(self, Sequences* table, dict sequences) except -1:
        cdef list points = sorted(sequences), starts = [0], pool = []
        for point in points:
            pool += sequences[point]
            starts.append(len(pool))
        cdef Block block = uint32_block(points + starts + pool)
        self.arrays.append(block)
        table.points = <uint32_t*>block.buffer.data
        table.count = len(points)
        table.starts = table.points + table.count
        table.pool = table.starts + table.count + 1
        return 0
