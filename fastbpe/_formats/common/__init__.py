"""What the readers of all formats share: typed fields, limits, added tokens, and the file being read."""
