"""The rules of meaning: from an attempt to a `Call` or an `InvalidCall`. They live here and nowhere else."""
