"""The wire: codecs, batches and records, and every text field in them."""
