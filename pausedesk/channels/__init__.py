"""What the desk tells others: messages to people, and webhooks to programs."""
