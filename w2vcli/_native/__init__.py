"""Thin Cython wrappers over csrc/: they check shapes, release the GIL and raise exceptions."""
