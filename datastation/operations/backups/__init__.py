"""A whole installation, or one app of it, in a file that any database can load."""
