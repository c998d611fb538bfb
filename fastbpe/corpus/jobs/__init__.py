"""Running a job that writes shards, so that it can be shared and resumed. Both `tokenize` and `mix` are such jobs."""
