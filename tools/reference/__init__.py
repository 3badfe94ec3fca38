"""The generated pages of docs/reference. In `tools`, `python -m reference` writes them anew."""
