"""The benchmark: docs/performance.md has the method."""
