"""The training loop and layers that networks share. Every module here imports PyTorch."""
