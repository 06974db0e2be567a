"""Jobs, steps and connections as validated models; TOML in and out."""
