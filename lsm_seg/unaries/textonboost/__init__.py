"""TextonBoost (Shotton et al. 2009), with the further textons of Krähenbühl and Koltun (2011)."""
