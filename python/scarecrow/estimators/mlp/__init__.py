"""The multilayer perceptron of scikit-learn, on the native engine."""
