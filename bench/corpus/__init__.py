"""A generated, model-labelled corpus that measures detection: `python -m bench.corpus`."""
