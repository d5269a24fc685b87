"""The gateway and the worker: where the other folders are wired together."""
