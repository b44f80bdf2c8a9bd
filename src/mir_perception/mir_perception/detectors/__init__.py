"""Detectors of objects, task success and intrusions."""
