"""The records that every layer shares. They hold data and no I/O."""
