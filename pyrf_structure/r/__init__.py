"""The only importer of rpy2: arrays in, arrays out. The R code itself is in ``r_scripts/``."""
