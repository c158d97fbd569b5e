"""From a file to a scored model, its report and its predictions: what commands and page do."""
