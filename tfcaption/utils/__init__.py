"""File, hashing, logging and progress utilities."""
