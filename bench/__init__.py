"""pmaccel's indexes beside their peers. docs/benchmarks.md defines the workloads and the method."""
