# A pass that matches by backtracking, for the patterns that have no automaton.

cdef enum:
    # The instructions, as in _compile/splitting/backtracking.py. Their operands are a, b and c.
    OP_MATCH = 0
    OP_FAIL = 1
    OP_READ = 2  # a character of set a
    OP_READ_BACK = 3  # the same, in a look-behind
    OP_RUN = 4  # from b to c characters of set a, as many as will do
    OP_BRANCH = 5  # go on, and to a if that fails; at once to a if set b is not -1 and lacks the next byte
    OP_JUMP = 6  # to a
    OP_SAVE = 7  # the position in slot a
    OP_RESTORE = 8  # the position from slot a
    OP_OPEN = 9  # note in slot a which choices are open
    OP_CLOSE = 10  # drop the choices made since then
    OP_RESET = 11  # slot a to 0
    OP_COUNT = 12  # add 1 to slot a
    OP_IF_BELOW = 13  # to a if slot b is below c
    OP_IF_EMPTY = 14  # to a if slot b holds this position
    OP_SAME_AS = 15  # the text between the positions in slots a and b; backwards if c is 1
    OP_SEARCH_START = 16

    NO_MATCH = -1
    MATCH_FAULT = -2
    # The step limit for one text is a grace, plus an amount for each byte that any linear pattern stays within.
    GRACE_STEPS = 100_000_000
    GRACE_STEPS_PER_BYTE = 100_000
    MAX_CHOICES = 1 << 23
    MAX_UNDO = 1 << 25


cdef struct Instruction:
    int32_t operation, a, b, c


cdef struct Program:
    const Instruction* code
    const uint8_t* first_bytes
    const uint32_t* edges
    const uint32_t* edge_starts
    size_t slot_count
    const uint8_t* marks  # by what came before, and then by whether a match starts
    bint counts_empty
    bint by_byte
    uint64_t steps_per_byte
    PyObject* source


cdef struct Choice:
    uint32_t next
    uint32_t at
    uint32_t lowest  # a run gives back one character after another, down to here
    uint32_t undo_count


cdef struct Undo:
    uint32_t slot
    uint32_t value


cdef struct Matcher:
    const Program* program
    SplitCursor* cursor
    size_t start, end, search_start
    uint64_t steps, step_limit, next_check


cdef inline size_t member_size(const Program* program, size_t number, const uint8_t* text) noexcept nogil:
    """The size of the character at `text` if the set has it, and otherwise 0."""
    cdef size_t known = program.first_bytes[256 * number + text[0]], first
    if known < 2:
        return known
    first = program.edge_starts[number]
    if is_member(program.edges + first, program.edge_starts[number + 1] - first, decode_character(text)):
        return character_size(text[0])
    return 0


cdef inline size_t step_back(const Program* program, const uint8_t* text, size_t at) noexcept nogil:
    return at - 1 if program.by_byte else previous_character(text, at)


cdef bint may_go_on(Matcher* matcher, uint64_t steps) noexcept nogil:
    if steps >= matcher.step_limit:
        return fail_split(matcher.cursor, TOO_MANY_STEPS, <size_t>matcher.program.source)
    matcher.next_check = min(steps + 16 * CHECK_STEPS, matcher.step_limit)
    return not should_stop(matcher.cursor.interrupt) or fail_split(matcher.cursor, RAISED, 0)


cdef inline bint make_stack_room(
    Matcher* matcher, Buffer* stack, size_t count, size_t size, size_t most
) noexcept nogil:
    if unlikely(count >= most):
        return fail_split(matcher.cursor, TOO_MANY_STEPS, <size_t>matcher.program.source)
    return reserve(stack, (count + 1) * size) or fail_split(matcher.cursor, NO_MEMORY, 0)


cdef inline size_t undo_until(SplitMemory* memory, size_t count, size_t wanted) noexcept nogil:
    cdef const Undo* undo = <const Undo*>memory.undo.data
    while count > wanted:
        count -= 1
        (<uint32_t*>memory.slots.data)[undo[count].slot] = undo[count].value
    return count


cdef Py_ssize_t match_at(Matcher* matcher, size_t at) noexcept nogil:
    """Returns the end of the match, NO_MATCH or MATCH_FAULT."""
    cdef const Program* program = matcher.program
    cdef const uint8_t* text = matcher.cursor.text
    cdef SplitMemory* memory = matcher.cursor.memory
    cdef uint32_t* slots = <uint32_t*>memory.slots.data
    cdef size_t next = 0, end = matcher.end, choice_count = 0, undo_count = 0, size, count, lowest, resume, value
    cdef uint64_t steps = matcher.steps
    cdef const Instruction* now
    cdef Choice* choice
    cdef bint holds
    while True:
        steps += 1
        if unlikely(steps >= matcher.next_check) and not may_go_on(matcher, steps):
            return MATCH_FAULT
        now = program.code + next
        next += 1
        holds, resume = True, 0
        if now.operation == OP_READ:
            size = member_size(program, now.a, text + at) if at < end else 0
            at, holds = at + size, size != 0
        elif now.operation == OP_RUN:
            count, lowest = 0, at
            while at < end and count < <size_t>now.c:
                size = member_size(program, now.a, text + at)
                if not size:
                    break
                at, count = at + size, count + 1
                if count == <size_t>now.b:
                    lowest = at
            steps, holds = steps + count, count >= <size_t>now.b
            resume = next if count > <size_t>now.b else 0
        elif now.operation == OP_BRANCH:
            if now.b >= 0 and (at == end or not program.first_bytes[256 * <size_t>now.b + text[at]]):
                next = now.a
            else:
                resume, lowest = now.a, at
        elif now.operation == OP_JUMP:
            next = now.a
        elif now.operation == OP_MATCH:
            break
        elif now.operation == OP_READ_BACK:
            holds = at > matcher.start
            if holds:
                at = step_back(program, text, at)
                holds = member_size(program, now.a, text + at) != 0
        elif now.operation == OP_OPEN:
            slots[now.a] = choice_count
        elif now.operation == OP_CLOSE:
            choice_count = slots[now.a]
        elif now.operation == OP_SAVE or now.operation == OP_RESET or now.operation == OP_COUNT:
            if not make_stack_room(matcher, &memory.undo, undo_count, sizeof(Undo), MAX_UNDO):
                return MATCH_FAULT
            (<Undo*>memory.undo.data)[undo_count] = Undo(now.a, slots[now.a])
            undo_count += 1
            slots[now.a] = at if now.operation == OP_SAVE else 0 if now.operation == OP_RESET else slots[now.a] + 1
        elif now.operation == OP_RESTORE:
            at = slots[now.a]
        elif now.operation == OP_IF_BELOW:
            next = now.a if slots[now.b] < <uint32_t>now.c else next
        elif now.operation == OP_IF_EMPTY:
            next = now.a if slots[now.b] == at else next
        elif now.operation == OP_SAME_AS:
            value, size = slots[now.a], <size_t>slots[now.b] - slots[now.a]
            holds = value <= slots[now.b] <= end and size <= (at - matcher.start if now.c else end - at)
            if holds:
                holds = memcmp(text + value, text + (at - size if now.c else at), size) == 0
                at, steps = at - size if now.c else at + size, steps + size // 16
        elif now.operation == OP_SEARCH_START:
            holds = at == matcher.search_start
        else:
            holds = False

        if resume:
            if not make_stack_room(matcher, &memory.choices, choice_count, sizeof(Choice), MAX_CHOICES):
                return MATCH_FAULT
            (<Choice*>memory.choices.data)[choice_count] = Choice(resume, at, lowest, undo_count)
            choice_count += 1
        elif not holds:
            if not choice_count:
                break
            choice = <Choice*>memory.choices.data + choice_count - 1
            if choice.at > choice.lowest:
                choice.at = step_back(program, text, choice.at)
            choice_count -= choice.at == choice.lowest
            next, at, undo_count = choice.next, choice.at, undo_until(memory, undo_count, choice.undo_count)
    undo_until(memory, undo_count, 0)
    matcher.steps = steps
    return <Py_ssize_t>at if holds else NO_MATCH


cdef bint mark_by_backtracking(
    const void* data, SplitCursor* cursor, size_t start, size_t end, uint8_t* marks
) noexcept nogil:
    """Finds one match after another, as `_advance` in determinize.py does."""
    cdef const Program* program = <const Program*>data
    cdef uint64_t size = end - start, grace = min(<uint64_t>GRACE_STEPS, GRACE_STEPS_PER_BYTE * (size + 1))
    cdef uint64_t limit = grace + program.steps_per_byte * size
    cdef Matcher matcher = Matcher(program, cursor, start, end, start, 0, limit, min(limit, <uint64_t>CHECK_STEPS))
    cdef size_t at = start, before = 2  # 0 after an unmatched character, 1 after a match, and 2 at the start
    cdef Py_ssize_t found
    cdef bint matched, follows_match = False
    cdef uint8_t mark
    if not reserve(&cursor.memory.slots, 4 * program.slot_count):
        return fail_split(cursor, NO_MEMORY, 0)
    memset(cursor.memory.slots.data, 0xFF, 4 * program.slot_count)
    memset(marks, CONTINUES, size)
    while at < end:
        found, mark = match_at(&matcher, at), CONTINUES
        if found == <Py_ssize_t>at and program.counts_empty and not follows_match:
            mark, before, matcher.search_start = program.marks[2 * before + 1], 1, at
            found = match_at(&matcher, at)
        if found == MATCH_FAULT:
            return False
        matched = found > <Py_ssize_t>at
        marks[at - start] = program.marks[2 * before + matched] or mark
        size = found - at if matched else 1 if program.by_byte else character_size(cursor.text[at])
        if found != NO_MATCH:
            matcher.search_start = at + size if matched or program.counts_empty else end + 1
        at, before, follows_match = at + size, matched, matched
    return True


@cython.final
cdef class Backtracker(Pass):
    """Made from a plan of `_compile.splitting.compiler`, which it trusts."""

    cdef Program program
    cdef list blocks
    cdef str source

    def __cinit__(
        self, bytes code not None, bytes first_bytes not None, bytes edges not None, bytes edge_starts not None,
        size_t slot_count, bytes marks not None, bint counts_empty, bint by_byte, str source not None,
    ):
        self.blocks, self.source = [], source
        self.program = Program(
            <Instruction*>self.keep(code), self.keep(first_bytes), <uint32_t*>self.keep(edges),
            <uint32_t*>self.keep(edge_starts), slot_count, self.keep(marks), counts_empty, by_byte,
            100 + 2 * (len(code) // sizeof(Instruction)), <PyObject*>source,
        )
        self.functions = PassFunctions(&self.program, mark_by_backtracking)
        self.drops, self.by_byte, self.description = STARTS_GAP in marks, by_byte, "backtracking"

    cdef uint8_t* keep(self, bytes data) except NULL:
        cdef Block block = padded_copy(data)
        self.blocks.append(block)
        return block.buffer.data
