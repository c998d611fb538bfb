"""The `tokenize` job. "Corpus jobs" in docs/design.md follows a record through these modules to its shard."""
