"""The one way through: submit, compose, then gate, send and call tools until the run ends or pauses."""
