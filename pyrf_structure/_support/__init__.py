"""Plumbing shared by every layer. Nothing here knows what a tree is."""
