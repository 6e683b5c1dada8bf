"""All the SQL: what is stored, what awaits each exporter, and the ledger of what left."""
