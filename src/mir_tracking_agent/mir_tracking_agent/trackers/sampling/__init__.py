"""The default tracker: propose grasps and pushes, improve them in simulation, verify the best."""
