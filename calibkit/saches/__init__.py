"""The sampler. It asks for log-likelihoods and is told them; it runs no model and opens no file."""
