"""What each part of the report shows, ready for its template."""
