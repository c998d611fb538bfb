"""Reading and writing tokenizers. Each format has a folder, and `detection.py` lists them.

A reader turns a file into plain data. `folder/` then applies the settings and the class of a model's folder.
"""
