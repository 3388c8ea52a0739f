"""The Python API: a thin front over `wf.runs`. Users reach it through the names in `wf.__all__`."""
