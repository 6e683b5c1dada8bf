"""What a person touches: the commands and the console page."""
