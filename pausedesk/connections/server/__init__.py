"""The connection for graphs that run on LangGraph's Agent Server or on Aegra."""
