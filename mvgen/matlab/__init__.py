"""`pca`, `ppca` and `plsregress`, with MATLAB's options and results."""
