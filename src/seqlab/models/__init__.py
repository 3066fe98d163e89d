"""Plain `nn.Module`s, one file a family."""
