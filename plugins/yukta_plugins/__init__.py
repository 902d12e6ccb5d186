"""The built-in plugins. Each registers through the `yukta` entry-point group."""
