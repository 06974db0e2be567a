"""The built-in connectors, one outside system a module."""
