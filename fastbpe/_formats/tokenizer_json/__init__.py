"""The tokenizer.json of `tokenizers`. Each stage has a module, with a reader and a writer for each kind of step."""
