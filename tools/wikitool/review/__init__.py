"""Rendering of a change for the person who reviews it."""
