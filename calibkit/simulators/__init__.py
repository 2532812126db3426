"""The user's model: a Python function, an external command or runs made elsewhere."""
