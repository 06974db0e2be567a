"""Batches of rows, column kinds, the text of a value, the spool."""
