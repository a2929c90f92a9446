"""The fitting algorithms that the steps and the MATLAB functions share."""
