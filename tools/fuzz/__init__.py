"""The parsers of untrusted bytes, under atheris."""
