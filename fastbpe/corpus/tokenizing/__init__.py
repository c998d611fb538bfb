"""The `tokenize` job: plan divides it into units, unit_run runs one, and rows turns its records into rows."""
