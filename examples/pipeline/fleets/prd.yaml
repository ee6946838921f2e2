version: 1
vars: {environment: prd}
waves:
  - name: all
    states:
      - {location: ../live/prd, recursive: true}
