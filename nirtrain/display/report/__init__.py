"""The HTML report. Text from users reaches a page only through its template, which escapes it."""
