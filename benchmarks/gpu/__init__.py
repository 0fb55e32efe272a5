"""Does the cuda back end work on a real GPU, and how fast is it there?"""
