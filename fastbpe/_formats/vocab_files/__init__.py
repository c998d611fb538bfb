"""Bare vocabularies: BERT's vocab.txt, and GPT-2's vocab.json with its merges.txt."""
