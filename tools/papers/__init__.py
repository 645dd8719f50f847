"""The protocols and baselines behind docs/papers.md."""
