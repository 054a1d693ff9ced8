"""PostgreSQL's own regression suite, as a judge of pmaccel's answers."""
