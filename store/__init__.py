"""Everything that speaks SQL, for SQLite and PostgreSQL alike."""
