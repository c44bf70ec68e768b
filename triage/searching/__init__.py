"""The search for causes, for the page and for assistants. `causes` puts its parts together."""
