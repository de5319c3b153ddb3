"""Frank-Wolfe and soft-move, with their certificate. They know terms only by `terms.protocol`."""
