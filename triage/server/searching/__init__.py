"""The parts of the search for causes, which `cause_search` puts together."""
