"""The shape of workflow and config files. These models drive both validation and the JSON Schemas."""
