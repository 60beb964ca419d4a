"""Filters that convert raw text and event logs to training text."""
