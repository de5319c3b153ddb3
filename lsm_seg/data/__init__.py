"""Images, scores, instances and prompts, with no files in sight."""
