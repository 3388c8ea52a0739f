"""The life that every node has, whatever its kind: traced, judged, admitted, run, and closed if it is cut short."""
