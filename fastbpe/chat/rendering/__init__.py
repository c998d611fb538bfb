"""Running a chat template: jinja2 parses and sandboxes it, and every character of the result keeps its origin."""
