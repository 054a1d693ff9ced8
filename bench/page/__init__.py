"""The figures of docs/benchmarks.md: which runs make them, and how they are shown."""
