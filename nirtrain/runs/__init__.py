"""The run folder: what it holds, and how it is written so that nothing is ever lost."""
