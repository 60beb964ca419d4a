"""The fast engine and the exact one."""
