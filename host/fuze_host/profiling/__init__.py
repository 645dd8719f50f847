"""Measures latency, memory and power, for `fuze-edge profile`."""
