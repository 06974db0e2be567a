"""The fault campaign. See `python -m tests.campaign --help`."""
