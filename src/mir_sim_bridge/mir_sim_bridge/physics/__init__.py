"""MuJoCo models and simulators of the cell."""
