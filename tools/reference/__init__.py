"""The pages of docs/reference/, built from schemas and capability declarations."""
