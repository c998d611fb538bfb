# Taking one string out of a line of JSON, with no Python object for anything else in it.
#
# The whole line is validated. Python's `json` module is the ground truth: on a line that is invalid, or
# that this scanner finds unusual, it gives up, and the caller lets that module parse it or word the error.

cdef enum:
    JSON_DEPTH = 64  # one bit for each level


cdef struct JsonScanner:
    const uint8_t* at
    const uint8_t* end
    uint8_t* out  # where the next byte of a string goes; there is room for the rest of the line, and 16 bytes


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
                    point = REPLACEMENT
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
    cdef bint valid = read_string(scanner)
    scanner.out = out
    return valid


cdef bint skip_value(JsonScanner* scanner, uint8_t symbol) noexcept nogil:
    """`symbol` is the value's first byte, which has been taken."""
    cdef uint64_t in_object = 0  # a stack of bits
    cdef size_t depth = 0
    while True:
        if symbol == c"{" or symbol == c"[":
            if depth == JSON_DEPTH:
                return False
            in_object, depth = in_object << 1 | (symbol == c"{"), depth + 1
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
            if symbol != c"," and symbol != closer_of(in_object):
                return False
            if symbol == c",":
                symbol = next_symbol(scanner)
                if symbol == closer_of(in_object):
                    return False
        while symbol == closer_of(in_object):
            in_object, depth = in_object >> 1, depth - 1
            if not depth:
                return True
            symbol = next_symbol(scanner)
            if symbol == c",":
                symbol = next_symbol(scanner)
                if symbol == closer_of(in_object):
                    return False
            elif symbol != closer_of(in_object):
                return False
        if in_object & 1:
            if symbol != c'"' or not skip_string(scanner) or next_symbol(scanner) != c":":
                return False
            symbol = next_symbol(scanner)


cdef inline uint8_t closer_of(uint64_t in_object) noexcept nogil:
    return c"}" if in_object & 1 else c"]"


cdef Py_ssize_t extract_field(
    const uint8_t* line, size_t size, const uint8_t* key, size_t key_size, uint8_t* out
) noexcept nogil:
    """Writes the string that an object has under `key`, and returns its size; or -1. The line must be UTF-8."""
    cdef JsonScanner scanner = JsonScanner(line, line + size, out)
    cdef Py_ssize_t found = -1
    cdef uint8_t symbol = c","
    cdef uint8_t* name
    cdef bint wanted
    if next_symbol(&scanner) != c"{":
        return -1
    while symbol == c",":
        name = scanner.out
        if next_symbol(&scanner) != c'"' or not read_string(&scanner) or next_symbol(&scanner) != c":":
            return -1
        wanted = <size_t>(scanner.out - name) == key_size and memcmp(name, key, key_size) == 0
        scanner.out, symbol = out if wanted else name, next_symbol(&scanner)  # the last of two equal keys wins
        if wanted and symbol == c'"':
            if not read_string(&scanner):
                return -1
            found = scanner.out - out
        elif skip_value(&scanner, symbol):
            found = -1 if wanted else found
        else:
            return -1
        symbol = next_symbol(&scanner)
    return found if symbol == c"}" and next_symbol(&scanner) == 0 else -1


def json_field(bytes line not None, bytes key not None):
    """The string that a line of UTF-8 JSON has under `key`, as UTF-8. None if `json` must decide."""
    cdef Block text = new_block(len(line) + PADDING)
    cdef const uint8_t* data = line
    cdef const uint8_t* wanted = key
    cdef size_t size = len(line), key_size = len(key)
    cdef Py_ssize_t found = -1
    # A key with a lone surrogate would be taken for one with U+FFFD.
    if b"\xef\xbf\xbd" not in key:
        with nogil:
            found = extract_field(data, size, wanted, key_size, text.buffer.data) if is_valid_utf8(data, size) else -1
    return None if found < 0 else to_bytes(text.buffer.data, found)


def is_utf8_bytes(bytes data not None):
    cdef const uint8_t* text = data
    cdef size_t size = len(data)
    cdef bint valid
    with nogil:
        valid = is_valid_utf8(text, size)
    return valid
