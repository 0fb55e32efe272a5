"""Each kernel, beside the function that adds a call of it to a job."""
