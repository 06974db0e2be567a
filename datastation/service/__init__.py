"""What starts runs and follows them."""
