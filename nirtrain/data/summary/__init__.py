"""A bounded summary of the training data, for reasons and for noticing unfamiliar samples.

All products here are of small whole numbers. Their sums are exact, so BLAS may add them in any
order and still give the same bits.
"""
