"""One module per API. Each holds both directions of its format, and nothing outside it knows that format's keys."""
