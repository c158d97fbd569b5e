"""Trainers, and everything that steers a run."""
