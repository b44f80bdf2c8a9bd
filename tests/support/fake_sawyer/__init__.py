"""A fake Sawyer and Robotiq gripper without physics. Like the driver, it needs only Python 3.8 and numpy."""
