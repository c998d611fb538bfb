# Finding special and added tokens in text.

cdef enum:
    # Actions
    AS_TEXT = 0
    ALLOW = 1
    REFUSE = 2
    # Flags
    SINGLE_WORD = 1
    LSTRIP = 2
    RSTRIP = 4


cdef struct TrieNode:
    uint32_t child  # 0 for none, as is sibling
    uint32_t sibling
    int32_t token  # the index of the token that ends here, or -1
    uint8_t byte


cdef struct Trie:
    TrieNode* nodes  # NULL if it has no token
    uint32_t roots[256]  # by first byte
    int only_first  # the byte that every token starts with, if there is one and it is not a space; or -1
    const Kernel* kernel
    Openings openings


cdef struct SpecialTable:
    Trie early  # looked for in the caller's text
    Trie late  # looked for between those, after normalizing
    const uint32_t* ids  # by index
    const uint8_t* flags  # by index
    const uint32_t* word_edges  # the code points at which \w starts or stops matching
    size_t word_edge_count
    bint strips  # some token takes the white space beside it
    uint8_t neighbours[1 << 13]  # a bit set: the low bytes of two characters that a text is not divided between
    # For decoding: the distinct ids in order, where each one's text starts, and whether it is special.
    size_t distinct
    const uint32_t* sorted_ids
    const uint32_t* offsets
    const uint8_t* text
    const uint8_t* special


cdef struct Match:
    size_t start
    size_t end
    int32_t token


cdef inline size_t neighbour_index(uint32_t left, uint32_t right) noexcept nogil:
    return (left & 0xFF) << 8 | right & 0xFF


cdef inline int32_t longest_at(
    const Trie* trie, const uint8_t* actions, const uint8_t* text, size_t at, size_t end, size_t* found_end
) noexcept nogil:
    """A refused token that starts at `at`, or else the longest allowed one, or -1."""
    cdef const TrieNode* nodes = trie.nodes
    cdef uint32_t node = trie.roots[text[at]]
    cdef int32_t found = -1
    while node:
        at += 1
        if nodes[node].token >= 0 and actions[nodes[node].token] != AS_TEXT:
            found = nodes[node].token
            found_end[0] = at
            if actions[found] == REFUSE:
                break
        node = nodes[node].child if at < end else 0
        while node and nodes[node].byte != text[at]:
            node = nodes[node].sibling
    return found


cdef inline void allow_byte(Openings* openings, size_t place, uint8_t byte, size_t group) noexcept nogil:
    openings.low[place][byte & 15] |= 1 << group
    openings.high[place][byte >> 4] |= 1 << group


cdef int note_openings(Trie* trie, set starts) except -1:
    """Takes each token's first two bytes. Tokens with the same first byte share a group."""
    cdef list firsts = sorted({start[0] for start in starts})
    cdef size_t group
    for start in starts:
        group = firsts.index(start[0]) * 8 // len(firsts)
        allow_byte(&trie.openings, 0, start[0], group)
        for second in start[1:] or range(256):
            allow_byte(&trie.openings, 1, second, group)
    trie.only_first = firsts[0] if len(firsts) == 1 and firsts[0] != ord(" ") else -1
    trie.kernel = kernel_in_use()
    return 0


cdef inline size_t find_byte(const uint8_t* text, uint8_t byte, size_t at, size_t end) noexcept nogil:
    cdef const uint8_t* found = <const uint8_t*>memchr(text + at, byte, end - at)
    return found - text if found else end


cdef inline size_t next_possible(const Trie* trie, const uint8_t* text, size_t at, size_t end) noexcept nogil:
    if trie.only_first >= 0:
        return find_byte(text, trie.only_first, at, end)
    if trie.kernel.find_opening:
        at = trie.kernel.find_opening(&trie.openings, text, at, end)
        if at + 33 < end:  # so it found one
            return at
    while at < end and not trie.roots[text[at]]:
        at += 1
    return at


cdef Match find_special(
    const Trie* trie, const uint8_t* actions, const uint8_t* text, size_t at, size_t end, InterruptCheck* interrupt
) noexcept nogil:
    """The first token that is allowed or refused. With none, or if stopped, token is -1 and start is `end`."""
    cdef Match match = Match(end, end, -1)
    cdef size_t inner_end, tries = 0
    cdef int32_t inner
    if trie.nodes == NULL or actions == NULL:
        return match
    at = next_possible(trie, text, at, end)
    while at < end:
        match.token = longest_at(trie, actions, text, at, end, &match.end)
        if match.token >= 0:
            match.start = at
            # As in tiktoken, a refused token counts even if it starts inside an allowed one.
            while actions[match.token] == ALLOW and at + 1 < match.end:
                at += 1
                inner = longest_at(trie, actions, text, at, end, &inner_end)
                if inner >= 0 and actions[inner] == REFUSE:
                    match.token = inner
            break
        tries += 1
        if tries % 4096 == 0 and should_stop(interrupt):
            break
        at = next_possible(trie, text, at + 1, end)
    return match


cdef struct Search:
    # For tokens with flags, as tokenizers finds them.
    const SpecialTable* table
    const Trie* trie
    const uint8_t* actions
    InterruptCheck* interrupt
    const Trust* trust
    TracedText source
    bint blank_is_space  # not where it stands for U+2581
    size_t at  # the end of the last match; the white space that it took can hold the next
    size_t done  # the end of that white space
    size_t spaces_end  # of the last run that was taken, so that none is read twice
    CharacterCursor cursor


cdef inline bint is_word_at(const Search* search, size_t at) noexcept nogil:
    cdef uint32_t point = decode_character(search.source.text + at)
    return is_member(search.table.word_edges, search.table.word_edge_count, point)


cdef inline bint is_space_at(const Search* search, size_t at) noexcept nogil:
    cdef const uint8_t* character = search.source.text + at
    return search.blank_is_space if character[0] == c" " else classes[decode_character(character)] & SPACE


cdef inline bint is_in_a_word(const Search* search, Match match) noexcept nogil:
    if match.start and is_word_at(search, previous_character(search.source.text, match.start)):
        return True
    return match.end < search.source.length and is_word_at(search, match.end)


cdef inline Match with_spaces(Search* search, Match match, uint8_t flags) noexcept nogil:
    cdef const uint8_t* text = search.source.text
    if flags & LSTRIP:
        match.start = max(match.start, search.done)
        while match.start > search.done and is_space_at(search, previous_character(text, match.start)):
            match.start = previous_character(text, match.start)
    if flags & RSTRIP:
        match.end = max(match.end, search.spaces_end)
        while match.end < search.source.length and is_space_at(search, match.end):
            match.end += character_size(text[match.end])
        search.spaces_end = match.end
    return match


cdef Match next_trusted(Search* search) noexcept nogil:
    """Like `find_special`, but it passes over a token whose characters lack the trust that it needs."""
    cdef const uint8_t* text = search.source.text
    cdef size_t at = search.at, tries = 0
    cdef Match match
    while True:
        match = find_special(search.trie, search.actions, text, at, search.source.length, search.interrupt)
        if match.token < 0 or search.trust.levels == NULL:
            return match
        while match.token >= 0:
            if is_trusted(search.trust, &search.cursor, search.source, match.start, match.end, match.token):
                return match
            if match.end == match.start + 1:
                break
            match.token = longest_at(search.trie, search.actions, text, match.start, match.end - 1, &match.end)
        tries += 1
        at = search.source.length if should_stop_at(search.interrupt, tries) else match.start + 1


cdef Match next_token(Search* search) noexcept nogil:
    """Like `find_special`, with the white space that the token takes. It may start before `done`."""
    cdef Match match
    cdef uint8_t flags
    while True:
        match = next_trusted(search)
        if match.token < 0:
            return match
        search.at = match.end
        flags = search.table.flags[match.token]
        if flags & SINGLE_WORD and is_in_a_word(search, match):
            continue
        match = with_spaces(search, match, flags)
        # Nothing is left of a token that strips left and lies in the space that another has taken.
        if match.start < match.end:
            search.done = match.end
            return match
