"""From the ids of texts to the rows that a model takes: a template, truncation, padding and packing.

`model_inputs`, `TokenBatch.padded` and `wrap` all come here. The loops over ids are in engine/rows/.
"""
