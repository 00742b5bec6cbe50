"""Refunds under races, kills and faults, checked against the provider's own records."""
