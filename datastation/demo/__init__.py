"""A sample association, with an iMIS simulator and a receiver."""
