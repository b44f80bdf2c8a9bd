"""Listing, viewing, editing and importing recordings."""
