# The loops of `_formats/tokenizer_json/merges.py` that run for every token or merge of a vocabulary.

cdef struct ResolvedMerge:
    uint32_t left, right, merged  # ids
    uint32_t priority


def resolve_merges(list merges not None, dict vocab not None, str prefix not None):
    """A ResolvedMerge for each merge before the first invalid one, and that one's index, or -1."""
    cdef Block block = new_block(sizeof(ResolvedMerge) * len(merges))
    cdef size_t count = 0
    cdef Py_ssize_t index
    for index in range(len(merges)):
        pair = merges[index]
        if type(pair) is str:
            if (<str>pair).startswith("#version"):
                continue
            pair = (<str>pair).split(" ")
        if type(pair) is not list or len(<list>pair) != 2:
            break
        left, right = <list>pair
        if type(left) is not str or type(right) is not str or (prefix and not (<str>right).startswith(prefix)):
            break
        merged = vocab.get(<str>left + (<str>right)[len(prefix):])
        left, right = vocab.get(left), vocab.get(right)
        if left is None or right is None or merged is None:
            break
        (<ResolvedMerge*>block.buffer.data)[count] = ResolvedMerge(left, right, merged, count)
        count += 1
    else:
        index = -1
    return block.buffer.data[:sizeof(ResolvedMerge) * count], index


def read_byte_level(list tokens not None, str characters not None):
    """Each token's bytes, and its use. `characters` has the one that stands for each byte."""
    cdef int16_t byte_of[0x200]
    cdef Block uses = zeroed_block(len(tokens)), scratch = new_block(0)
    cdef list texts = []
    cdef str token
    cdef Py_UCS4 character
    cdef size_t length
    memset(byte_of, 0xFF, sizeof(byte_of))
    for length, character in enumerate(characters[:256]):
        byte_of[<uint32_t>character & 0x1FF] = length
    for token in tokens:
        require(&scratch.buffer, len(token))
        length = 0
        for character in token:
            if <uint32_t>character >= 0x200 or byte_of[<uint32_t>character] < 0:
                uses.buffer.data[len(texts)] = DECODE_ONLY
                texts.append(token.encode())
                break
            scratch.buffer.data[length] = byte_of[<uint32_t>character]
            length += 1
        else:
            texts.append(scratch.buffer.data[:length])
    return texts, bytearray(uses)


cdef size_t place_of_id(const uint32_t* ids, size_t count, uint32_t token) except? 0:
    cdef size_t low = 0, high = count
    if token < count and ids[token] == token:
        return token
    while low < high:
        if ids[(low + high) // 2] < token:
            low = (low + high) // 2 + 1
        else:
            high = (low + high) // 2
    if low == count or ids[low] != token:
        raise ValueError(f"A merge has the id {token}, which is not in the vocabulary.")
    return low


def list_merges(bytes resolved not None, bytes sorted_ids not None, list texts not None, bytes uses not None):
    """The merges that text can reach, as `compile_vocabulary` takes them. The other arguments have one item a token."""
    cdef const ResolvedMerge* merges = <const ResolvedMerge*>PyBytes_AS_STRING(resolved)
    cdef const uint32_t* ids = <const uint32_t*>PyBytes_AS_STRING(sorted_ids)
    cdef size_t i, left, merged, count = 0, tokens = min(len(sorted_ids) // 4, len(texts), len(uses))
    cdef Block block = new_block(len(resolved))
    for i in range(len(resolved) // sizeof(ResolvedMerge)):
        left, merged = len(texts[place_of_id(ids, tokens, merges[i].left)]), place_of_id(ids, tokens, merges[i].merged)
        if uses[merged] == ORDINARY and 0 < left < len(texts[merged]):
            (<Merge*>block.buffer.data)[count] = Merge(merges[i].merged, left, merges[i].priority)
            count += 1
    return block.buffer.data[:sizeof(Merge) * count]
