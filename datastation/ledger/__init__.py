"""What each step's destination is known to hold: hash, compare, record."""
