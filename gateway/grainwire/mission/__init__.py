"""A robot's goals, workflows, checkpoints and safety rules, as grains."""
