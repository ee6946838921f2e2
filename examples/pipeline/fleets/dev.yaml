version: 1
vars: {environment: dev}
waves:
  - name: all
    states:
      - {location: ../live/dev, recursive: true}
