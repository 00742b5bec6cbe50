"""Everything that runs LangGraph."""
