"""Learning a vocabulary from text, extending one, and the original BPE algorithm on word counts."""

from fastbpe.training.extending import extend, old_ids
from fastbpe.training.trainers import train, train_from_files
from fastbpe.training.words import WordMerges, train_on_words

__all__ = ["WordMerges", "extend", "old_ids", "train", "train_from_files", "train_on_words"]
