"""Checks, types, seeds, files and progress bars, which every layer uses."""
