"""What Encoding's methods call: inputs, outputs, token budgets and unstable tokens."""
