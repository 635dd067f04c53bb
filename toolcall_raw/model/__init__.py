"""Frozen values, codes and errors. Every other layer speaks in these, and this one imports none of them."""
