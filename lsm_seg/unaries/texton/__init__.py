"""The texton model: ridge regression on windows of textons, joined with local features by a network."""
