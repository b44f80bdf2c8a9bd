"""The two papers' experiments, on the project's own rendered demonstrations."""
