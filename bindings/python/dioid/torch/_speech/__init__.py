"""CTC under the names and conventions of PyTorch and torchaudio."""
