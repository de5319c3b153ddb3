"""Many files: pairing, the output plan, the job loop and the store of finished work."""
