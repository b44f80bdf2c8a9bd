"""The real cell: the link to the Sawyer's driver, calibration and checks."""
