"""One module per kind of check: a rule in, SQL and a result out."""
