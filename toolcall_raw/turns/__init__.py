"""The round trip: `Toolbox`, `Stream` and `Turn`."""
