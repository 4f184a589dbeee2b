load_from:
  - python_module:
      module_name: dwh_assets.definitions.location
      location_name: warehouse
