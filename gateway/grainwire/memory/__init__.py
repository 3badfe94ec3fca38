"""The robot's memory: what, where and when, with tools for a language model."""
