"""From files of text to files of token ids, and back."""

from fastbpe.corpus.input.documents import read_documents
from fastbpe.corpus.job import Summary, tokenize, tokenize_texts
from fastbpe.corpus.reader import Corpus, open_corpus
from fastbpe.corpus.verification import verify

__all__ = ["Corpus", "Summary", "open_corpus", "read_documents", "tokenize", "tokenize_texts", "verify"]
