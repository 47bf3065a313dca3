"""What every PyTorch function stands on: argument conversion, the dispatcher and tracing."""
