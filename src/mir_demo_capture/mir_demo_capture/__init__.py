"""Recording, reading, replaying and repairing demonstrations."""
