"""Step the goal-tracking environment with random actions: python examples/step_environment.py BAG

Needs the extra `train`.
"""

import sys

import gymnasium

import mir  # noqa: F401  (registers the environment)

env = gymnasium.make("mir/GoalTracking-v0", demonstration=sys.argv[1], encoder="mir-paper")
observation, info = env.reset(seed=0)
env.action_space.seed(0)
for _ in range(20):
    observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
    if terminated or truncated:
        break
env.close()
print(f"{info['goals_reached']} of {info['goal_count']} goals reached")
