"""The operations that every protocol calls, and the machinery that makes them durable."""
