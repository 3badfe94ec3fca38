"""How well a memory serves a language model: `python -m harness --help`, docs/evaluation.md."""
