"""Vocabularies of ranks: tiktoken's files, the published ones among them, and Mistral's tekken.json."""
