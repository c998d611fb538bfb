"""Turning a Spec into the engine that runs it."""
