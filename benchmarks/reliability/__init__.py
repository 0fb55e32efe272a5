"""Does it hold up under kills and long runs?"""
