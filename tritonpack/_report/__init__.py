"""Results for people: the terminal, Markdown, JUnit and HTML."""
