"""The database objects behind the table files: migrations, drafts of them, and drift."""
