"""The tracker of Zero-Shot Visual Imitation (Pathak et al., 2018): skills learned from play."""
