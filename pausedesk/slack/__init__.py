"""Deciding in Slack: a message for each request, which follows it, and buttons that vote."""
