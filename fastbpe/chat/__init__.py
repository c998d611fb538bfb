"""From conversations to ids and loss masks, with any model's chat template. `Encoding.chat` is the way in."""
