"""What hands a diagnosis to a language model: the MCP server, and `--ask`."""
