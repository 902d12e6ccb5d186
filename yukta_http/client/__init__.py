"""The commands that call a server. They import neither the engine nor the server."""
