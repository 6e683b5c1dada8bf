"""Every text field of a serialized message, in three ways, from the cheapest to the fullest.

`collect` lists the texts, `substitute` swaps some for others, and `fields` opens a message as a
tree with paths. All three follow the descriptors, so a field that OTLP gains is covered too.
"""
