"""From a file to a scored model, and from a model to a file: what the commands and the page do."""
