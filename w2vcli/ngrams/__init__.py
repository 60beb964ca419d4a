"""The n-gram counter that phrases, pairs and language models share."""
