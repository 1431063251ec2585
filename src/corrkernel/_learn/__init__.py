"""From an archive to a model: splits, the first fill, tuning and calibration."""
