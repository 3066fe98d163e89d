"""A PyTorch Lightning + Hydra template for NLP research."""
