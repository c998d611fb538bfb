"""Reading documents: sources finds the files, streams decompresses, records divides, documents parses."""
