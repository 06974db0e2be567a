"""Pages and e-mails."""
