"""Message lists: pair calls with their results, then check, mend or show them."""
