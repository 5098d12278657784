"""siglearn beside its peers. Run ``python -m benchmarks [NAME]...`` from the repository's root."""
