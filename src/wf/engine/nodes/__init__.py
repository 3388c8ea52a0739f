"""One module per node kind. A kind does its own work; `engine.lifecycle` writes its records."""
