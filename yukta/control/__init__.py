"""Steering runs from outside."""
