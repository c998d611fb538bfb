"""Plumbing that knows nothing about tokenizers."""
