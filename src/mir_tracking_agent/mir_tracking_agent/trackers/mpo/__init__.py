"""The MIR paper's tracker: reinforcement learning on the goal reward, for each demonstration."""
