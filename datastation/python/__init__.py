"""DataStation from a Python program. `datastation` exports what is public."""
