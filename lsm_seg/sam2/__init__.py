"""SAM 2 (Ravi et al. 2024): its masks as proposals for the refiner, and as answers to prompts."""
