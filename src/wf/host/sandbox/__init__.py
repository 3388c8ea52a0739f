"""Confines an attempt's processes: one `Policy`, and one small module for each mechanism that can enforce it.

`defaults.default_policy` says what may be touched, `choice.choose` finds the mechanism that holds on this machine, and
`session.confine` applies the one with the other. Nothing is imported here, so `wf report` pays for `reports` alone.
"""

REPORT_SOCKET = "WF_REPORT_SOCKET"
"""The variable that is set inside. It names the socket that takes `wf report`."""
