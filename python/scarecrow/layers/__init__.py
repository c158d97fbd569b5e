"""Layers describe a network; the engine does their arithmetic."""
