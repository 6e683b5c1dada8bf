"""OTLP/JSON: a typed decoder for what senders really write, over a plain one for all the rest."""
