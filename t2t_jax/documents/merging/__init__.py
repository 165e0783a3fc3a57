"""Carries the translations and comments of an existing output over to a newer input."""
