"""The Streamlit pages. They draw, and hold no rule and no SQL."""
