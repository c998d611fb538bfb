"""From the ids of texts to the rows that a model takes: the template, truncation and padding."""
