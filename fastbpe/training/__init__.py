"""Learning a vocabulary: byte-level from text, or in the algorithm's original form from word counts."""

from fastbpe.training.byte_level import train, train_from_files
from fastbpe.training.words import WordMerges, train_on_words

__all__ = ["WordMerges", "train", "train_from_files", "train_on_words"]
