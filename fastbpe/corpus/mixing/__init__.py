"""`mix`: a new corpus from finished ones. docs/design.md explains its stages."""
