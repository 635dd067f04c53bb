"""The readers. Each takes the text at a start, and returns a `Piece` that says what is written there."""
