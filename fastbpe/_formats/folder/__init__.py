"""What transformers' settings and classes add to a tokenizer's file. The readers of formats know nothing of these.

`classes.py` is the table of classes. Each `*_rules.py` applies it, with the settings, to what one reader gives.
"""
