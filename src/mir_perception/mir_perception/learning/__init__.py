"""Training and exporting encoders. Only this subpackage needs torch."""
