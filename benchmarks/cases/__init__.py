"""The groups of cases. Each is a function that takes a `Bench`, times its work and yields targets."""
