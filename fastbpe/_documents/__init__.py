"""Reading documents: sources finds the files, streams decompresses, records divides, and documents parses."""
