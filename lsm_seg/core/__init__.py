"""The two papers: submodular terms, their solvers and the certificate. Nothing here knows of images."""
