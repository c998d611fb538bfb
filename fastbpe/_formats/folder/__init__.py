"""What transformers' settings and classes add to a tokenizer's file. `apply.py` is the way in."""
