"""Each speed target as a ratio, measured side by side in one run."""
