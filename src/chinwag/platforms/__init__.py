"""Slack and Discord, and the reply writer that they share."""
