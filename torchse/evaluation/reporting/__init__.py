"""Reports: tables and pages of scores, and of what was removed."""
