"""The programs that nirtrain is compared with. Each is tuned, and runs in a separate process."""
