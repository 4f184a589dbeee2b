# Defaults for every table. A table file's `settings` override these, and --set overrides both.
# owner: team:data
# greenplum:
#   work_mem: 512MB
