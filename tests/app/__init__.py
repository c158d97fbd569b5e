"""A package, so that the server and the browser close when its tests end."""
