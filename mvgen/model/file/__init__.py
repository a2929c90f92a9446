"""The model file: a zip of `model.json` and the `.npy` arrays that it refers to. No pickle."""
