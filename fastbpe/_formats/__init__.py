"""One module for each format that a vocabulary is stored in."""
