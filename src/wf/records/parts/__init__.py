"""The typed parts of the record models. Importing one loads pydantic."""
