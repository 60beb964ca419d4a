"""Queries, scores, alignment and plots."""
