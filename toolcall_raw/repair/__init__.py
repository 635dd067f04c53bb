"""From finished text to a value: strict JSON first, then only the repairs that have one reading."""
