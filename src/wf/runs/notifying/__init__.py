"""`notify`: a reader of the log, of which the engine knows nothing.

`notices` works out what a run has to tell, `sending` has each go out once, and `observer` sets that off.
"""
