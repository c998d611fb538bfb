# Taking one string out of a line of JSON, with no Python object for anything else in it.
#
# The whole line is validated. Python's `json` module is the ground truth: on a line that is invalid, or
# that this scanner finds unusual, it gives up, and the caller lets that module parse it or word the error.

cdef enum:
    JSON_DEPTH = 1024
    FIELD_DEPTH = 16  # of a nested field, for which the scanner calls itself
    NO_TEXT = -1  # the field is absent, or is not a string
    GAVE_UP = -2


cdef struct JsonScanner:
    const uint8_t* at
    const uint8_t* end
    uint8_t* out  # where the next byte of a string goes; there is room for the rest of the line, and 16 bytes
    bint replaced  # a lone surrogate became U+FFFD
    const uint8_t* value  # where the field's value starts, whatever its type, or NULL


cdef inline uint8_t next_symbol(JsonScanner* scanner) noexcept nogil:
    """Skips white space, and takes the byte after it. At the end of the line it gives 0."""
    cdef uint8_t byte
    while scanner.at < scanner.end:
        byte = scanner.at[0]
        scanner.at += 1
        if byte > c" " or not (byte == c" " or byte == c"\n" or byte == c"\r" or byte == c"\t"):
            return byte or 1
    return 0


cdef inline int32_t read_hex4(const uint8_t* text) noexcept nogil:
    """-1 if they are not four hexadecimal digits."""
    cdef int32_t value = 0
    cdef uint8_t digit, letter
    cdef size_t i
    for i in range(4):
        digit, letter = text[i] - c"0", (text[i] | 0x20) - c"a"
        if digit > 9 and letter > 5:
            return -1
        value = value << 4 | (digit if digit <= 9 else letter + 10)
    return value


cdef inline uint8_t short_escape(uint8_t letter) noexcept nogil:
    """0 if there is no such escape."""
    if letter == c"n":
        return c"\n"
    if letter == c'"' or letter == c"\\" or letter == c"/":
        return letter
    if letter == c"t" or letter == c"r":
        return c"\t" if letter == c"t" else c"\r"
    return 8 if letter == c"b" else 12 if letter == c"f" else 0


cdef inline bint read_string(JsonScanner* scanner) noexcept nogil:
    """From after the opening quote. Appends the text to `out`, with U+FFFD for a lone surrogate."""
    cdef const uint8_t* at = scanner.at
    cdef const uint8_t* end = scanner.end
    cdef uint8_t* out = scanner.out
    cdef size_t plain
    cdef int32_t point, low
    while True:
        plain = copy_json_text(out, at, end)
        at += plain
        out += plain
        if at < end and at[0] == c'"':
            scanner.at, scanner.out = at + 1, out
            return True
        while end - at >= 6 and at[0] == c"\\" and at[1] == c"u":
            point = read_hex4(at + 2)
            at += 6
            if unlikely(point < 0):
                return False
            if unlikely(is_surrogate(point)):
                low = read_hex4(at + 2) if end - at >= 6 and at[0] == c"\\" and at[1] == c"u" else -1
                if point < 0xDC00 and low >> 10 == 0xDC00 >> 10:
                    point = 0x10000 + ((point & 0x3FF) << 10 | low & 0x3FF)
                    at += 6
                else:
                    point, scanner.replaced = REPLACEMENT, True
            out = write_character(out, point)
        if end - at < 1 or at[0] < c" ":
            return False
        if at[0] == c"\\":
            out[0] = short_escape(at[1]) if end - at >= 2 else 0
            if not out[0]:
                return False
            at += 2
            out += 1


cdef inline bint skip_digits(JsonScanner* scanner) noexcept nogil:
    cdef const uint8_t* start = scanner.at
    while scanner.at < scanner.end and c"0" <= scanner.at[0] <= c"9":
        scanner.at += 1
    return scanner.at > start


cdef inline bint skip_word(JsonScanner* scanner, const char* word, size_t size) noexcept nogil:
    if <size_t>(scanner.end - scanner.at) < size or memcmp(scanner.at, word, size):
        return False
    scanner.at += size
    return True


cdef bint skip_scalar(JsonScanner* scanner) noexcept nogil:
    """A number or a literal. Python also writes NaN and Infinity."""
    if scanner.at[0] > c"9":
        return (
            skip_word(scanner, "null", 4) or skip_word(scanner, "true", 4) or skip_word(scanner, "false", 5)
            or skip_word(scanner, "NaN", 3) or skip_word(scanner, "Infinity", 8)
        )
    if skip_word(scanner, "-", 1) and skip_word(scanner, "Infinity", 8):
        return True
    if not skip_word(scanner, "0", 1) and not skip_digits(scanner):
        return False
    if skip_word(scanner, ".", 1) and not skip_digits(scanner):
        return False
    if skip_word(scanner, "e", 1) or skip_word(scanner, "E", 1):
        if not skip_word(scanner, "+", 1):
            skip_word(scanner, "-", 1)
        return skip_digits(scanner)
    return True


cdef inline bint skip_string(JsonScanner* scanner) noexcept nogil:
    cdef uint8_t* out = scanner.out
    cdef bint replaced = scanner.replaced, valid = read_string(scanner)
    scanner.out, scanner.replaced = out, replaced
    return valid


cdef bint skip_value(JsonScanner* scanner, uint8_t symbol) noexcept nogil:
    """`symbol` is the value's first byte, which has been taken."""
    cdef uint8_t closers[JSON_DEPTH + 1]
    cdef size_t depth = 0
    while True:
        if symbol == c"{" or symbol == c"[":
            if depth == JSON_DEPTH:
                return False
            depth += 1
            closers[depth] = c"}" if symbol == c"{" else c"]"
            symbol = next_symbol(scanner)
        else:
            if symbol == c'"':
                if not skip_string(scanner):
                    return False
            else:
                scanner.at -= 1
                if not symbol or not skip_scalar(scanner):
                    return False
            if not depth:
                return True
            symbol = next_symbol(scanner)
            if symbol != c"," and symbol != closers[depth]:
                return False
            if symbol == c",":
                symbol = next_symbol(scanner)
                if symbol == closers[depth]:
                    return False
        while symbol == closers[depth]:
            depth -= 1
            if not depth:
                return True
            symbol = next_symbol(scanner)
            if symbol == c",":
                symbol = next_symbol(scanner)
                if symbol == closers[depth]:
                    return False
            elif symbol != closers[depth]:
                return False
        if closers[depth] == c"}":
            if symbol != c'"' or not skip_string(scanner) or next_symbol(scanner) != c":":
                return False
            symbol = next_symbol(scanner)


cdef Py_ssize_t find_field(JsonScanner* scanner, const uint8_t* field, size_t size, size_t depth) noexcept nogil:
    """From after an object's opening brace. Writes the field's string at `out`, and returns its size.

    In "a.b", the part after the first dot is looked for in the object under "a", unless there is a key "a.b".
    """
    cdef uint8_t* out = scanner.out
    cdef const uint8_t* dot = <const uint8_t*>memchr(field, c".", size)
    cdef size_t outer_size = size if dot == NULL else dot - field, name_size
    cdef Py_ssize_t found = NO_TEXT
    cdef uint8_t symbol = next_symbol(scanner)
    cdef uint8_t* name
    cdef bint is_whole, is_outer, saw_whole = False
    if symbol == c"}":
        return NO_TEXT
    while True:
        name = scanner.out
        if symbol != c'"' or not read_string(scanner) or next_symbol(scanner) != c":":
            return GAVE_UP
        name_size = scanner.out - name
        is_whole = name_size == size and memcmp(name, field, size) == 0
        saw_whole |= is_whole
        is_outer = not saw_whole and name_size == outer_size and memcmp(name, field, outer_size) == 0
        scanner.out, symbol = name, next_symbol(scanner)
        if is_whole or is_outer:  # the last of two equal keys wins
            scanner.out, found = out, NO_TEXT
            scanner.value = scanner.at - 1 if is_whole else NULL
        if is_whole and symbol == c'"':
            if not read_string(scanner):
                return GAVE_UP
            found = scanner.out - out
        elif is_outer and symbol == c"{":
            found = find_field(scanner, dot + 1, size - outer_size - 1, depth + 1) if depth < FIELD_DEPTH else GAVE_UP
        elif not skip_value(scanner, symbol):
            return GAVE_UP
        if found == GAVE_UP:
            return GAVE_UP
        symbol = next_symbol(scanner)
        if symbol != c",":
            return found if symbol == c"}" else GAVE_UP
        symbol = next_symbol(scanner)
