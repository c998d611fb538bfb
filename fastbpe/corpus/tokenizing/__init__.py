"""The `tokenize` job. A record becomes part of a shard like this:

1. plan.py divides the inputs into units, and unit_run.py reads one unit's records in blocks.
2. tasks.py parses some blocks, and gives their texts to text_rows.py, which returns the rows.
3. jobs/filling.py fills shards with the rows, through shards/writer.py and one of shards/layouts/.
"""
