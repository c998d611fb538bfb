"""Finding a tokenizer: OpenAI's encodings, a model's folder, the Hugging Face Hub."""
