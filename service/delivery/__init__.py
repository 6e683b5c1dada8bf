"""The second flow: from the queue to an upstream, and into the ledger."""
