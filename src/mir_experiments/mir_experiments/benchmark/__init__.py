"""The project's own benchmark: rendered demonstrations, judged against their ground truth."""
