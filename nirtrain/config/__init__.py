"""The config file: one Pydantic model per section, and the loader that locates mistakes."""
