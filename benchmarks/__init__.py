"""Speed benchmarks and the soak. They are not part of the installed package."""
