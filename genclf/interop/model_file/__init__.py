"""A saved model: JSON and arrays in a safetensors file, with no code."""
