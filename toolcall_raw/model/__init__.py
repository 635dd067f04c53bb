"""Frozen values, codes and errors. Every other layer speaks in these, and this one imports none of them."""


# The package's version, which the build reads from here.

VERSION = "0.2.0"
