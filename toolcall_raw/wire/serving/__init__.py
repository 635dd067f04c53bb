"""The server's side of three APIs: reading a client's request, and writing the response that it gets."""
