"""A fitted table model: its predictions and its file.

Nothing here imports scikit-learn or SciPy, which take far longer to load than a prediction does.
"""
