"""The connection for agents of any framework, which send their tool calls by the Agent Approval Protocol."""
