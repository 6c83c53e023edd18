"""Runs on an MDP: what fixes one, where it stands, and who moves it on."""
