# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, binding=False, annotation_typing=False
# cython: freethreading_compatible=True
"""The native engine. It is one translation unit, so that the compiler can inline across files.

A struct must be declared before it is used, which fixes this order. docs/design.md has a tour.
"""

include "engine/base/native.pxi"
include "engine/base/memory.pxi"
include "engine/base/interrupt.pxi"
include "engine/base/faults.pxi"
include "engine/base/characters.pxi"
include "engine/base/text.pxi"
include "engine/base/keys.pxi"
include "engine/base/values.pxi"
include "engine/base/mapped_file.pxi"

include "engine/vocab/tables.pxi"
include "engine/base/byte_trie.pxi"

include "engine/normalize/text_buffer.pxi"
include "engine/added/trust.pxi"
include "engine/added/token_search.pxi"
include "engine/added/special_tokens.pxi"

include "engine/split/splitter.pxi"
include "engine/split/scan.pxi"
include "engine/split/built_in.pxi"
include "engine/split/words.pxi"
include "engine/split/pass.pxi"
include "engine/split/automaton.pxi"
include "engine/split/backtrack.pxi"
include "engine/split/general.pxi"

include "engine/normalize/step.pxi"
include "engine/normalize/unicode_forms.pxi"
include "engine/normalize/replace.pxi"
include "engine/normalize/replace_pattern.pxi"
include "engine/normalize/prefix.pxi"
include "engine/normalize/character_map.pxi"
include "engine/normalize/rule_trie.pxi"
include "engine/normalize/precompiled.pxi"
include "engine/normalize/sentencepiece.pxi"
include "engine/normalize/prepare.pxi"

include "engine/models/model.pxi"
include "engine/models/bpe/pair_table.pxi"
include "engine/models/bpe/heap_merge.pxi"
include "engine/models/bpe/short_merge.pxi"
include "engine/models/bpe/window_merge.pxi"
include "engine/models/bpe/tile_merge.pxi"
include "engine/models/bpe/cut.pxi"
include "engine/models/bpe/model.pxi"

include "engine/vocab/vocabulary.pxi"
include "engine/vocab/table_file.pxi"
include "engine/models/bpe/compile.pxi"
include "engine/models/piecewise.pxi"
include "engine/models/wordpiece.pxi"
include "engine/models/unigram.pxi"
include "engine/models/symbol_bpe.pxi"

include "engine/decode/decode.pxi"
include "engine/decode/decoded_text.pxi"

include "engine/run/piece_cache.pxi"
include "engine/run/lookup.pxi"
include "engine/run/markers.pxi"
include "engine/run/worker.pxi"
include "engine/run/spans.pxi"
include "engine/run/pipeline.pxi"
include "engine/run/documents.pxi"
include "engine/run/division.pxi"

include "engine/api/lists.pxi"
include "engine/api/engine.pxi"
include "engine/run/job.pxi"
include "engine/api/many_texts.pxi"
include "engine/decode/stream.pxi"
include "engine/api/one_text.pxi"
include "engine/api/encoding_base.pxi"
include "engine/api/control_tokens.pxi"

include "engine/chat/traced.pxi"
include "engine/chat/meter.pxi"
include "engine/chat/builder.pxi"
include "engine/chat/loop.pxi"
include "engine/chat/operations.pxi"
include "engine/chat/messages.pxi"

include "engine/rows/rows.pxi"
include "engine/rows/starts.pxi"
include "engine/rows/packing.pxi"

include "engine/reading/json_outline.pxi"
include "engine/reading/merge_lists.pxi"
include "engine/reading/proto_entries.pxi"

include "engine/records/json_field.pxi"
include "engine/records/json_array.pxi"
include "engine/records/record_list.pxi"
include "engine/records/conditions.pxi"
include "engine/records/records.pxi"
include "engine/records/token_ranges.pxi"

include "engine/train/piece_counts.pxi"
include "engine/train/pair_queue.pxi"
include "engine/train/learner.pxi"
