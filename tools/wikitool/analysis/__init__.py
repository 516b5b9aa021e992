"""Analysis of finished runs: replay, report and calibration."""
