"""Tables, migrations and secrets."""
