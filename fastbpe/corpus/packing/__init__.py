"""From a corpus to rows for a trainer: the index of packed rows, and the rows themselves."""
