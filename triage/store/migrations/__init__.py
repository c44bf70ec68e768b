"""One module for each version of the database of reports. `schema.py` puts them in order."""
