"""Small graphs that each show a subgraph pattern and pause for a person."""
