"""One module for each feature, wrapping the model, the tools or the frontend."""
