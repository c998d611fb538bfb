"""Split patterns other than the published ones: parsing them, and matching them."""
