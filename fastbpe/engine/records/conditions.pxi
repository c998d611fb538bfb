# Testing the conditions of `--where` on lines of JSON, many at a time and without the GIL.
#
# `_documents/conditions.py` is the ground truth. Whatever is not clear-cut here is left to it.

cdef enum:
    # What becomes of a record, numbered as in `conditions.py`.
    RECORD_KEPT = 0
    RECORD_EXCLUDED = 1
    RECORD_UNDECIDED = 2

    # How a record's value compares with a condition's. A condition holds for some of the first three.
    IS_LESS = 1
    IS_EQUAL = 2
    IS_GREATER = 4
    IS_UNCLEAR = 8

    # The types of a condition's value.
    TEXT_OPERAND = 0
    NUMBER_OPERAND = 1
    BOOL_OPERAND = 2
    NULL_OPERAND = 3


cdef struct Condition:
    const uint8_t* field
    size_t field_size
    int holds_for
    int operand
    const uint8_t* text
    size_t text_size
    double number


cdef int compare_number(const uint8_t* at, const uint8_t* end, double other) noexcept nogil:
    """The text is a valid scalar of JSON. It is parsed here, because strtod depends on the locale."""
    cdef bint is_negative = at[0] == c"-", in_fraction = False
    cdef double value = 0, power = 1
    cdef int digits = 0, exponent = 0, stated = 0
    at += is_negative
    if end - at > 40 or not c"0" <= at[0] <= c"9":
        return IS_UNCLEAR
    while at < end and at[0] | 0x20 != c"e":
        if at[0] == c".":
            in_fraction = True
        else:
            value = 10 * value + (at[0] - c"0")
            digits += value > 0
            exponent -= in_fraction
        at += 1
    cdef int sign = -1 if end - at > 1 and at[1] == c"-" else 1
    while at < end and stated < 100:
        if c"0" <= at[0] <= c"9":
            stated = 10 * stated + (at[0] - c"0")
        at += 1
    if stated >= 100:
        return IS_UNCLEAR
    exponent += sign * stated
    for _ in range(abs(exponent)):
        power *= 10
    value = value / power if exponent < 0 else value * power
    value = -value if is_negative else value
    # With few digits and a small exponent both factors are exact, so the result is the one that Python parses.
    cdef bint is_exact = digits <= 15 and abs(exponent) <= 22 and abs(other) < 1e15
    if not is_exact and abs(value - other) <= 1e-12 * abs(value):
        return IS_UNCLEAR
    return IS_LESS if value < other else IS_EQUAL if value == other else IS_GREATER


cdef int compare_string(const Condition* condition, const uint8_t* text, size_t size) noexcept nogil:
    cdef JsonScanner scanner = JsonScanner(text, text + size, NULL, False, NULL)
    cdef int order
    if condition.operand == TEXT_OPERAND:
        order = memcmp(text, condition.text, min(size, condition.text_size))
        if order == 0 and size == condition.text_size:
            return IS_EQUAL
        return IS_LESS if order < 0 or (order == 0 and size < condition.text_size) else IS_GREATER
    if condition.operand == NUMBER_OPERAND and size and skip_scalar(&scanner) and scanner.at == scanner.end:
        return compare_number(text, scanner.end, condition.number)
    return IS_UNCLEAR


cdef int compare_field(const Condition* condition, const uint8_t* record, size_t size, uint8_t* scratch) noexcept nogil:
    cdef JsonScanner scanner = JsonScanner(record, record + size, scratch, False, NULL)
    if next_symbol(&scanner) != c"{":
        return IS_UNCLEAR
    cdef Py_ssize_t found = find_field(&scanner, condition.field, condition.field_size, 0)
    if found == GAVE_UP or next_symbol(&scanner) or scanner.replaced or scanner.value == NULL:
        return IS_UNCLEAR
    cdef uint8_t first = scanner.value[0]
    if condition.operand == NULL_OPERAND:
        return IS_EQUAL if first == c"n" else IS_GREATER
    if found >= 0:
        return compare_string(condition, scratch, found)
    if condition.operand == BOOL_OPERAND and first in b"tf":
        return IS_EQUAL if (first == c"t") == (condition.number != 0) else IS_GREATER
    scanner.at = scanner.value
    if condition.operand == NUMBER_OPERAND and first <= c"9" and skip_scalar(&scanner):
        return compare_number(scanner.value, scanner.at, condition.number)
    return IS_UNCLEAR


cdef uint8_t verdict_on(
    const Condition* conditions, size_t count, const uint8_t* record, size_t size, uint8_t* scratch
) noexcept nogil:
    cdef uint8_t verdict = RECORD_KEPT
    cdef size_t i
    cdef int order
    if is_blank(record, size):
        return RECORD_KEPT
    if not is_valid_utf8(record, size):
        return RECORD_UNDECIDED
    for i in range(count):
        order = compare_field(&conditions[i], record, size, scratch)
        if order == IS_UNCLEAR:
            return RECORD_UNDECIDED
        if not order & conditions[i].holds_for:
            verdict = RECORD_EXCLUDED
    return verdict


def judge_records(data, positions, tuple conditions not None, size_t limit):
    """Returns a byte for each record. The records are as in `extract_texts`, and a condition is as in the struct."""
    cdef RecordList records = RecordList(data, positions)
    cdef Block table = new_block(len(conditions) * sizeof(Condition))
    cdef Condition* parsed = <Condition*>table.buffer.data
    cdef size_t i, count = len(conditions)
    cdef bytes field, text
    for i in range(count):
        field, holds_for, operand, text, number = <tuple?>conditions[i]  # a tuple keeps these alive
        parsed[i] = Condition(field, len(field), holds_for, operand, text, len(text), number)
    cdef Block verdicts = new_block(records.count)
    cdef Block scratch = new_block(records.last - records.start + PADDING)
    cdef const uint8_t* record
    cdef size_t size
    with nogil:
        for i in range(records.count):
            size = records.next(i, &record)
            if size > limit:
                verdicts.buffer.data[i] = RECORD_UNDECIDED
            else:
                verdicts.buffer.data[i] = verdict_on(parsed, count, record, size, scratch.buffer.data)
    return verdicts
