"""The one scanner of model text, whole or streamed: text in; prose, reasoning and attempts out."""
