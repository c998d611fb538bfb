"""Compiles any split pattern, or chain of them, for the engine. `compiler.py` is the way in."""
