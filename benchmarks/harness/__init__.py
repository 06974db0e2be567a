"""What the benchmarks share: measuring, environments, servers and checks."""
