"""The first flow: from a request to its commit."""
