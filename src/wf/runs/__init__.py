"""The operations that users ask for. The CLI, the server, the cluster and the Python API are fronts over these."""
