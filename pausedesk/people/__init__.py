"""Who is acting: sign-in, sessions, tokens, and the record of what they were refused."""
