"""Each file here is the command of its name, and defines it as a function called `command`.

`--help` imports every file, so a command imports what it needs inside that function.
"""
