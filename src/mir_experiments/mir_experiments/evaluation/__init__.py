"""Evaluation of a directory of recordings."""
