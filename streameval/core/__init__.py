"""The accumulator contract, and the engine that runs batches through statistics."""
