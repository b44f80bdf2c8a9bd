"""The base node, message conversions and launch helpers that all nodes share."""

PARENT_PID_VARIABLE = "MIR_LAUNCH_PID"
"""The environment variable in which a launch gives its nodes its process ID."""
