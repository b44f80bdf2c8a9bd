"""The environment and bookkeeping that the learning trackers share."""
