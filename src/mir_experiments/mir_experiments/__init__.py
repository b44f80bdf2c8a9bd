"""The demo, evaluation and benchmarks."""
