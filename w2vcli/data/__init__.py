"""In-memory types for a model and its vectors."""
