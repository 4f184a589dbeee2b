"""The ledger, the change logs and the results of checks. All SQL on the schemas meta and dq is here."""
