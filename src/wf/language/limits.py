"""The size limits of a workflow and its files. Past one, the compiler reports an error."""

FILE_BYTES = 5 * 1024 * 1024
YAML_DEPTH = 100
YAML_VALUES = 1_000_000
YAML_CHARACTERS = 64 * 1024 * 1024
NODES = 50_000
INCLUDE_DEPTH = 3
SCRIPT_FOLDER_FILES = 5000
SCRIPT_FOLDER_BYTES = 100 * 1024 * 1024
JSON_DEPTH = 200

TOO_DEEP = f"the YAML is nested deeper than the limit of {YAML_DEPTH} levels"
TOO_MANY_VALUES = f"the file is over the limit of {YAML_VALUES:,} values, with aliases expanded"
TOO_MANY_NODES = f"the workflow is over the limit of {NODES:,} nodes, with includes expanded"
