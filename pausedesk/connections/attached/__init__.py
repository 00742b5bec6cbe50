"""The desk loads the graphs, and runs them itself on their checkpoint store."""
