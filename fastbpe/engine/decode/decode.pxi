# From ids to bytes.

cdef enum:
    DECODE_BLOCK = 512  # ids that are read, then written, at a time


cdef struct TokenText:
    const uint8_t* text  # NULL for an unknown id
    size_t length
    bint special


cdef inline TokenText text_of_token(const Tables* tables, const SpecialTable* specials, uint32_t token) noexcept nogil:
    cdef TokenText token_text = TokenText(NULL, 0, False)
    cdef Py_ssize_t index = row_of(tables, token)
    if index >= 0:
        token_text.text = row_text(tables, index, &token_text.length)
        return token_text
    index = find_sorted(specials.sorted_ids, specials.distinct, token)
    if index >= 0:
        token_text.text = specials.text + specials.offsets[index]
        token_text.length = specials.offsets[index + 1] - specials.offsets[index]
        token_text.special = specials.special[index]
    return token_text


cdef inline bint is_special(const SpecialTable* specials, uint32_t token) noexcept nogil:
    cdef Py_ssize_t index = find_sorted(specials.sorted_ids, specials.distinct, token)
    return index >= 0 and specials.special[index]


cdef struct DecodeRules:
    # Mirrors `_compile.decoders.Rules`.
    bint strips_space
    bint strips_until_text
    bint first_may_be_empty
    bint drops_last_space
    const Tables* first_forms  # or NULL
    const uint32_t* keep_space
    size_t keep_space_count
    bint replaces_each_byte
    bint skips_end_characters
    bint special_rows  # some special tokens are ordinary ones too


cdef struct Decoder:
    const Tables* tables
    const SpecialTable* specials
    const DecodeRules* rules
    bint space_due  # nothing has come out yet, and a first space is to be stripped
    bint skip_special
    bint skip_unknown
    Buffer out
    size_t size
    int64_t unknown  # the id that stopped it, or -1 if memory ran out


cdef inline size_t direct_rows(const Decoder* decoder) noexcept nogil:
    """Ids below this are rows that can be copied out as they are."""
    if decoder.tables.sparse or decoder.space_due or (decoder.skip_special and decoder.rules.special_rows):
        return 0
    return decoder.tables.row_count


cdef void end_character(Decoder* decoder) noexcept nogil:
    """Spoils an unfinished character, so that no later byte can finish it."""
    cdef size_t held = unfinished_size(decoder.out.data, decoder.size)
    if held and not decoder.rules.replaces_each_byte:
        decoder.size -= held - 1
        held = 1
    memset(decoder.out.data + decoder.size - held, 0xFF, held)


cdef TokenText first_form(const DecodeRules* rules, uint32_t token, TokenText usual) noexcept nogil:
    """What a token decodes to at the start of the text."""
    cdef Py_ssize_t row = row_of(rules.first_forms, token) if rules.first_forms != NULL else -1
    if row >= 0:
        usual.text = row_text(rules.first_forms, row, &usual.length)
    elif usual.length and usual.text[0] == c" " and find_sorted(rules.keep_space, rules.keep_space_count, token) < 0:
        usual.text += 1
        usual.length -= 1
    return usual


cdef inline size_t final_size(const DecodeRules* rules, const uint8_t* text, size_t size) noexcept nogil:
    return size - (rules.drops_last_space and size != 0 and text[size - 1] == c" ")


cdef bint write_token(Decoder* decoder, uint32_t token, size_t spare) noexcept nogil:
    """Any token, in any state. It leaves `spare` bytes of room."""
    cdef TokenText token_text = text_of_token(decoder.tables, decoder.specials, token)
    cdef const DecodeRules* rules = decoder.rules
    if token_text.text == NULL:
        decoder.unknown = -1 if decoder.skip_unknown else <int64_t>token
        return decoder.skip_unknown
    if decoder.skip_special and (token_text.special or (rules.special_rows and is_special(decoder.specials, token))):
        if rules.skips_end_characters:
            end_character(decoder)
        return True
    if decoder.space_due and (token_text.length or rules.first_may_be_empty):
        token_text = first_form(rules, token, token_text)
        decoder.space_due = rules.strips_until_text and not token_text.length
    if not reserve(&decoder.out, decoder.size + token_text.length + spare):
        return False
    memcpy(decoder.out.data + decoder.size, token_text.text, token_text.length)
    decoder.size += token_text.length
    return True


cdef bint write_tokens(Decoder* decoder, const uint32_t* ids, size_t count) noexcept nogil:
    cdef const Row* rows = decoder.tables.rows
    cdef size_t i, length, size = decoder.size, direct = direct_rows(decoder)
    decoder.unknown = -1
    if not reserve(&decoder.out, size + (count + 1) * sizeof(Row)):
        return False
    cdef uint8_t* out = decoder.out.data
    for i in range(count):
        prefetch(rows + ids[i])
    for i in range(count):
        length = rows[ids[i]].length if ids[i] < direct else EMPTY_ROW
        if length <= SHORT_ROW:
            copy16(out + size, &rows[ids[i]])
            size += length
            continue
        decoder.size = size
        if not write_token(decoder, ids[i], (count - i) * sizeof(Row)):
            return False
        out, size, direct = decoder.out.data, decoder.size, direct_rows(decoder)
    decoder.size = size
    return True


cdef int raise_unknown_id(token) except -1:
    raise KeyError(
        f"Invalid token for decoding: {token}. This encoding has no such id; was it made by another encoding?"
    )


cdef int raise_decoder_fault(const Decoder* decoder) except -1:
    if decoder.unknown < 0:
        raise MemoryError("Could not allocate memory for the decoded text. Decode fewer ids at a time.")
    return raise_unknown_id(decoder.unknown)


cdef int64_t checked_id(item) except -1:
    try:
        token = PyNumber_Index(item)
    except TypeError:
        raise TypeError(
            f"Token ids must be integers, not {type(item).__name__}. For many sequences, use decode_batch."
        ) from None
    if not 0 <= token <= NO_ID:
        raise OverflowError(f"{token} is not a token id: ids go from 0 to 2**32 - 1. Remove padding and labels first.")
    return token


cdef int decode_items(Decoder* decoder, items) except -1:
    """For a list or a tuple. A list is measured afresh after anything that could change it."""
    cdef uint32_t ids[DECODE_BLOCK]
    cdef Py_ssize_t at = 0, count, i
    cdef PyObject** objects
    cdef long small
    cdef bint skipped
    while at < PySequence_Fast_GET_SIZE(items):
        count = min(PySequence_Fast_GET_SIZE(items) - at, <Py_ssize_t>DECODE_BLOCK)
        objects = PySequence_Fast_ITEMS(items) + at
        skipped = False
        for i in range(count):
            small = fb_small_int(objects[i])
            if unlikely(small < 0):
                item = <object>objects[i]
                skipped = decoder.skip_unknown and not 0 <= PyNumber_Index(item) <= NO_ID
                ids[i] = 0 if skipped else checked_id(item)
                count = i + 1
                break
            ids[i] = small
        if not write_tokens(decoder, ids, count - skipped):
            raise_decoder_fault(decoder)
        at += count
        if at < PySequence_Fast_GET_SIZE(items) and count == DECODE_BLOCK and at // DECODE_BLOCK % 64 == 0:
            give_way()
    return 0


cdef struct IdArray:
    const uint8_t* data
    Py_ssize_t count
    Py_ssize_t stride
    int width  # in bytes; negative for a signed type


cdef bint view_as_ids(const Py_buffer* view, IdArray* array) noexcept:
    """Whether the buffer is a row of native integers."""
    cdef const char* code = view.format
    if view.ndim != 1 or code == NULL:
        return False
    code += code[0] == c"<" or code[0] == c"=" or code[0] == c"@"
    if code[0] == 0 or code[1] != 0 or code[0] not in b"bhilqnBHILQN":
        return False
    array[0] = IdArray(
        <const uint8_t*>view.buf, view.len // view.itemsize, view.strides[0] if view.strides else view.itemsize,
        -view.itemsize if code[0] >= c"a" else view.itemsize,
    )
    return True


cdef inline uint64_t id_at(const IdArray* array, Py_ssize_t index) noexcept nogil:
    """A negative value reads as a huge one."""
    cdef const uint8_t* item = array.data + index * array.stride
    if array.width == 4:
        return load32(item)
    if array.width == 8 or array.width == -8:
        return load64(item)
    if array.width == -4:
        return <int64_t><int32_t>load32(item)
    if array.width == 2:
        return load16(item)
    if array.width == -2:
        return <int64_t><int16_t>load16(item)
    return <int64_t>item[0] if array.width == 1 else <int64_t><int8_t>item[0]


cdef int write_array(Decoder* decoder, const IdArray* array, uint64_t* wide) noexcept nogil:
    """0 on success, 1 for the decoder's fault, 2 for a value that is no id, left in `wide`."""
    cdef uint32_t ids[DECODE_BLOCK]
    cdef Py_ssize_t at = 0, i, count
    cdef uint64_t value
    while at < array.count:
        count = min(array.count - at, <Py_ssize_t>DECODE_BLOCK)
        for i in range(count):
            value = id_at(array, at + i)
            if unlikely(value >> 32 != 0):
                wide[0] = value
                return 2
            ids[i] = value
        if not write_tokens(decoder, ids, count):
            return 1
        at += count
    return 0


cdef int decode_array(Decoder* decoder, const IdArray* array) except -1:
    cdef uint64_t wide = 0
    cdef int status
    if array.count < 8 * DECODE_BLOCK:
        status = write_array(decoder, array, &wide)
    else:
        with nogil:
            status = write_array(decoder, array, &wide)
    if status == 1:
        raise_decoder_fault(decoder)
    if status == 2:
        checked_id(<object><int64_t>wide if array.width < 0 else <object>wide)
    return 0


cdef list listed_ids(tokens):
    # A tensor gives plain ints far faster this way than by iteration.
    items = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    if isinstance(items, str) or not PySequence_Check(items):
        raise TypeError(f"Expected a sequence of token ids, such as a list, not {type(items).__name__}.")
    cdef list ids = list(items)
    if items is not tokens and ids and type(ids[0]) is bool:
        raise TypeError("Token ids must be integers, not booleans. Is this a mask?")
    return ids


cdef int decode_ids(Decoder* decoder, tokens) except -1:
    """Appends the bytes of any sequence of ids."""
    cdef View view
    cdef IdArray array
    if type(tokens) is list or type(tokens) is tuple:
        with cython.critical_section(tokens):  # another thread may be changing the list
            return decode_items(decoder, tokens)
    if PyObject_CheckBuffer(tokens) and PySequence_Check(tokens) and not decoder.skip_unknown:
        view = View(tokens, PyBUF_RECORDS_RO)
        if view_as_ids(&view.buffer, &array):
            return decode_array(decoder, &array)
    return decode_items(decoder, listed_ids(tokens))
