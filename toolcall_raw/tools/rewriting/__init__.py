"""Rewrites of a tool's schema for a request. Each codec lists those that its API needs.

Only what is sent changes, and calls are validated against the original. So a rewrite may drop a limit that an API
cannot take, and then tells the model of it in the description.
"""
