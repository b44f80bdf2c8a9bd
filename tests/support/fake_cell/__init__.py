"""Stand-ins for a Sawyer's controller and a Robotiq gripper, written from their public documentation."""
