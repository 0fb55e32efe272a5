"""Does it hold up under kills, long runs and a real GPU?"""
