"""The server's side of four APIs: reading a client's request, and editing the response that it gets."""
