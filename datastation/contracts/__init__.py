"""All that a connector must know: its interfaces, its context, the error kinds."""
