"""Errors, atomic file output, YAML input, HTML pages, progress and process pools."""
