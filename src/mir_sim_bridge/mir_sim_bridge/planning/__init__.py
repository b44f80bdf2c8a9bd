"""Inverse kinematics, collision checks and plan verification."""
