"""Measuring a function's noise, slopes and gradients. It knows no Layer and no Blob."""
