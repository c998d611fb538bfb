# sentencepiece's compiled rules: a double array from strings to offsets in a pool of replacements.

cdef struct RuleTrie:
    const uint32_t* units
    size_t count
    const uint8_t* pool  # UTF-8, with a NUL after each replacement
    size_t pool_size


cdef struct Rule:
    size_t length  # of what it matches; 0 if none does
    const uint8_t* text
    size_t size


cdef inline size_t rule_base(uint32_t unit, size_t at) noexcept nogil:
    return at ^ (unit >> 10) << ((unit & 0x200) >> 6)


cdef inline bint has_label(const RuleTrie* trie, size_t at, uint8_t byte) noexcept nogil:
    return at < trie.count and trie.units[at] & 0x8000_00FFU == byte


cdef inline Rule find_rule(const RuleTrie* trie, const uint8_t* text, size_t length, bint longest) noexcept nogil:
    """The longest rule that starts the text, or the shortest. One that would break a character is passed over."""
    cdef Rule rule = Rule(0, NULL, 0)
    cdef size_t i, at, base = rule_base(trie.units[0], 0), offset
    for i in range(min(length, <size_t>MAX_REPLACEMENT)):
        at = base ^ text[i]
        if not text[i] or not has_label(trie, at, text[i]):
            break
        base = rule_base(trie.units[at], at)
        if trie.units[at] & 0x100 and base < trie.count and (i + 1 == length or not is_continuation(text[i + 1])):
            offset = trie.units[base] & 0x7FFF_FFFF
            if offset < trie.pool_size and not is_continuation(trie.pool[offset]):
                rule.length, rule.text = i + 1, trie.pool + offset
                if not longest:
                    break
    if rule.length:
        rule.size = strlen(<const char*>rule.text)
    return rule


cdef bint starts_a_rule(const RuleTrie* trie, const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t i, at = 0
    for i in range(length):
        at = rule_base(trie.units[at], at) ^ text[i]
        if not has_label(trie, at, text[i]):
            return False
    return True


@cython.final
cdef class CompiledRules:
    """Made from a `precompiled_charsmap`, which may be empty."""

    cdef RuleTrie trie
    cdef Block block

    def __cinit__(self, bytes data not None):
        data = data or b"\4" + bytes(7)
        cdef size_t size = int.from_bytes(data[:4], "little")
        if size % 4 or not size or size + 4 > <size_t>len(data) or not is_utf8_bytes(data[4 + size:]):
            raise ValueError("Its precompiled_charsmap is damaged or truncated. Download the file again.")
        if max([len(text) for text in data[4 + size:].split(b"\0")]) > MAX_REPLACEMENT:
            raise ValueError("Its precompiled_charsmap has a replacement of over 255 bytes, which is the limit.")
        self.block = padded_copy(data[4:])
        self.trie = RuleTrie(
            <uint32_t*>self.block.buffer.data, size // 4, self.block.buffer.data + size, len(data) - 4 - size
        )

    def of_characters(self):
        """The rules for single characters, as a dict."""
        cdef uint8_t text[4]
        cdef uint32_t first, point
        cdef size_t size
        cdef Rule rule
        cdef dict rules = {}
        for first in range(0, FIRST_CONTINUATION, 64):
            # These characters differ only in their last byte.
            size = write_character(text, first) - text
            if is_surrogate(first) or not starts_a_rule(&self.trie, text, size - 1):
                continue
            for point in range(first, first + 64):
                write_character(text, point)
                rule = find_rule(&self.trie, text, size, False)
                if rule.length:
                    rules[chr(point)] = rule.text[:rule.size].decode()
        return rules

    cdef int note_ascii(self, uint8_t* used) except -1:
        """Sets 1 for each ASCII byte that starts some rule, and 2 for each that comes later in one."""
        cdef const RuleTrie* trie = &self.trie
        cdef Block seen = zeroed_block(trie.count), waiting = new_block((trie.count + 1) * sizeof(size_t))
        cdef size_t* bases = <size_t*>waiting.buffer.data
        cdef size_t done = 0, count = 1, byte, at, base
        bases[0] = rule_base(trie.units[0], 0)
        while done < count:
            for byte in range(1, 256):
                at = bases[done] ^ byte
                if has_label(trie, at, byte):
                    used[min(byte, <size_t>0x80)] |= 2 if done else 1
                    base = rule_base(trie.units[at], at)
                    if base < trie.count and not seen.buffer.data[base]:
                        seen.buffer.data[base], bases[count], count = True, base, count + 1
            done += 1
        return 0
