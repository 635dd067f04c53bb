"""Stored conversations: from files to records to message lists, and back."""
