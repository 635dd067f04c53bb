"""From a `Call` to a `Result`, by running the app's code."""
