"""The Sawyer and Robotiq driver. It runs on ROS 1 and Python 3.8, and imports no other MIR package."""
