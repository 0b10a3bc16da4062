"""Reading a table block by block."""
