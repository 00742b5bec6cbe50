"""The one place that wires a desk together. It imports little itself, so that a small command starts quickly."""
