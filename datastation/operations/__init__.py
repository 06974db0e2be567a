"""What a user can do, each written once for every door."""
