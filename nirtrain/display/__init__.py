"""What users see: tables, progress bars and reports."""
