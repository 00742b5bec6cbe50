"""The one place that wires a desk together. It imports nothing itself, so that a small command starts quickly."""
