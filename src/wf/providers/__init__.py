"""Agent back ends, one module each, behind `protocol.Provider`."""
