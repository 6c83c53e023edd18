"""Readers of matrices, tables and other libraries' models."""
