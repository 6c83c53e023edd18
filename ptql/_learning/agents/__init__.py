"""Agents and populations, inside a loop of the user's."""
