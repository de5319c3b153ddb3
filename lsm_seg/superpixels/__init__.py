"""Image in, integer regions out."""
