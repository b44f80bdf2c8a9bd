"""Trackers turn goals into a verified trajectory."""
