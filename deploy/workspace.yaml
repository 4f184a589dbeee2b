load_from:
  - grpc_server:
      host: {env: CODE_SERVER_HOST}
      port: 4000
      location_name: warehouse
