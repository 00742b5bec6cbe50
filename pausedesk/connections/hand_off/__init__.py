"""The way of continuing in which the application takes each decision and resumes its own thread."""
