"""What a run records, and the folds that read it back. Pure: no files, clock reads aside."""
